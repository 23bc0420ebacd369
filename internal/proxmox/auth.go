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

// account is who the client is to Proxmox. With a password it has a ticket, which
// all requests share, and which is good on every node.
type account struct {
	options *Options
	// send is for the login.
	send func(context.Context, request, credentials) (json.RawMessage, error)

	// turn guards the rest. It is held through a login, so waiting for it has to
	// end with the context.
	turn    *semaphore.Weighted
	current func() credentials // a function, so that fmt cannot print it
	renewAt time.Time
}

// credentials returns what to sign a request with. It logs in if there is no
// ticket, or only an old one or the one that was just rejected.
func (a *account) credentials(ctx context.Context, rejected string) (credentials, error) {
	if a.options.Token.IsSet() {
		token := a.token()
		if !tokenPattern.MatchString(token) {
			return credentials{}, errors.New("the Proxmox token is not of the form user@realm!id=secret; give its ID and its secret, joined by =")
		}
		return credentials{token: token}, nil
	}
	if err := a.turn.Acquire(ctx, 1); err != nil {
		return credentials{}, err
	}
	defer a.turn.Release(1)
	if a.current == nil || a.current().ticket == rejected || !a.options.Now().Before(a.renewAt) {
		a.current = nil
		who, err := a.login(ctx)
		if err != nil {
			return credentials{}, err
		}
		a.current, a.renewAt = func() credentials { return who }, a.options.Now().Add(ticketLife)
	}
	return a.current(), nil
}

func (a *account) login(ctx context.Context) (credentials, error) {
	if a.options.Username == "" {
		return credentials{}, errors.New("there is no credential for Proxmox; set PVEBOX_PROXMOX_TOKEN, or a username and password")
	}
	r := request{method: http.MethodPost, path: ticketPath,
		params: Params{"username": a.options.Username, "password": a.options.Password.Reveal()}}
	data, err := a.send(ctx, r, credentials{})
	if err != nil {
		return credentials{}, err
	}
	var reply Config
	if json.Unmarshal(data, &reply) != nil || reply["ticket"] == "" {
		return credentials{}, r.badReply("it has no ticket")
	}
	if reply.Bool("NeedTFA") {
		return credentials{}, fmt.Errorf("the Proxmox user %s needs a second factor to log in; use an API token", a.options.Username)
	}
	return credentials{ticket: reply["ticket"], csrf: reply["CSRFPreventionToken"]}, nil
}

// token reads the token anew, since its file may have been replaced.
func (a *account) token() string {
	return strings.TrimPrefix(strings.TrimSpace(a.options.Token.Reveal()), "PVEAPIToken=")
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
func (a *account) identity() string {
	if !a.options.Token.IsSet() {
		return a.options.Username
	}
	id, _ := splitToken(a.token())
	return id
}
