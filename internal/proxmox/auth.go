package proxmox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	ticketPath = "/access/ticket"
	// ticketLife is half of what Proxmox allows.
	ticketLife = time.Hour
)

// credentials are what one request carries: a token, or a ticket.
type credentials struct{ token, ticket, csrf string }

func (who credentials) sign(req *http.Request) {
	switch {
	case who.token != "":
		req.Header.Set("Authorization", "PVEAPIToken="+who.token)
	case who.ticket != "":
		req.Header.Set("Cookie", "PVEAuthCookie="+who.ticket)
		if req.Method != http.MethodGet {
			req.Header.Set("CSRFPreventionToken", who.csrf)
		}
	}
}

// session is the ticket that all requests share. It is good on every node.
type session struct {
	// turn guards the rest. It is held through a login, so waiting for it has to
	// end with the context.
	turn    *semaphore.Weighted
	current func() credentials // a function, so that fmt cannot print it
	renewAt time.Time
}

// credentials returns what to sign a request with. It logs in if there is no
// ticket, or only an old one or the one that was just rejected.
func (c *Client) credentials(ctx context.Context, rejected string) (credentials, error) {
	if c.options.Token.IsSet() {
		token := c.token()
		if !tokenPattern.MatchString(token) {
			return credentials{}, errors.New("the Proxmox token is not of the form user@realm!id=secret; give its ID and its secret, joined by =")
		}
		return credentials{token: token}, nil
	}
	s := &c.session
	if err := s.turn.Acquire(ctx, 1); err != nil {
		return credentials{}, err
	}
	defer s.turn.Release(1)
	if s.current == nil || s.current().ticket == rejected || !c.options.Now().Before(s.renewAt) {
		s.current = nil
		who, err := c.login(ctx)
		if err != nil {
			return credentials{}, err
		}
		s.current, s.renewAt = func() credentials { return who }, c.options.Now().Add(ticketLife)
	}
	return s.current(), nil
}

func (c *Client) login(ctx context.Context) (credentials, error) {
	if c.options.Username == "" {
		return credentials{}, errors.New("there is no credential for Proxmox; set PVEBOX_PROXMOX_TOKEN, or a username and password")
	}
	r := request{method: http.MethodPost, path: ticketPath,
		params: Params{"username": c.options.Username, "password": c.options.Password.Reveal()}}
	data, err := c.sendAdmitted(ctx, r, credentials{})
	if err != nil {
		return credentials{}, err
	}
	var reply Config
	if json.Unmarshal(data, &reply) != nil || reply["ticket"] == "" {
		return credentials{}, r.badReply("it has no ticket")
	}
	if reply.Bool("NeedTFA") {
		return credentials{}, fmt.Errorf("the Proxmox user %s needs a second factor to log in; use an API token", c.options.Username)
	}
	return credentials{ticket: reply["ticket"], csrf: reply["CSRFPreventionToken"]}, nil
}

// token reads the token anew, since its file may have been replaced.
func (c *Client) token() string {
	return strings.TrimPrefix(strings.TrimSpace(c.options.Token.Reveal()), "PVEAPIToken=")
}

var tokenPattern = regexp.MustCompile(`^([^\s=]+@[^\s=@!]+![\w.-]+)=(\S+)$`)

// splitToken gives a token's ID and secret. Both are empty for a malformed
// token, as any part of that could be the secret.
func splitToken(token string) (id, secret string) {
	if m := tokenPattern.FindStringSubmatch(token); m != nil {
		return m[1], m[2]
	}
	return "", ""
}

// identity is who Proxmox takes the client for: "user@realm" or "user@realm!id".
func (c *Client) identity() string {
	if !c.options.Token.IsSet() {
		return c.options.Username
	}
	id, _ := splitToken(c.token())
	return id
}
