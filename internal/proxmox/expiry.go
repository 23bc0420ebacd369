package proxmox

import (
	"context"
	"net/http"
	"strings"
	"time"
)

// expiryLife is how long an expiry is believed. It seldom changes.
const expiryLife = 10 * time.Minute

type knownExpiry struct {
	identity    string
	at, recheck time.Time
}

// tokenExpiry is only for a warning, so a failure to read it fails nothing.
func (c *Client) tokenExpiry(ctx context.Context, identity string) time.Time {
	known := c.expiry.Load()
	if known == nil || known.identity != identity {
		known = &knownExpiry{}
	}
	if now := c.options.Now(); !now.Before(known.recheck) {
		if at, err := readExpiry(ctx, c, identity); err == nil || statusOf(err) == http.StatusForbidden {
			known = &knownExpiry{identity, at, now.Add(expiryLife)}
			c.expiry.Store(known)
		}
	}
	return known.at
}

// readExpiry returns when the credential stops working: when its user expires, or
// its token if that is sooner.
func readExpiry(ctx context.Context, c *Client, identity string) (time.Time, error) {
	userID, tokenID := identity, ""
	if cut := strings.LastIndex(identity, "!"); c.options.Token.IsSet() && cut >= 0 {
		userID, tokenID = identity[:cut], identity[cut+1:]
	}
	user, err := c.Get(ctx, Path("access", "users", userID), nil)
	token := user.object("tokens").object(tokenID)
	if tokenID != "" && statusOf(err) == http.StatusForbidden {
		// One who is no auditor of users may still be allowed the token's own record.
		token, err = c.Get(ctx, Path("access", "users", userID, "token", tokenID), nil)
	}
	userEnds, tokenEnds := unixTime(user.Int("expire")), unixTime(token.Int("expire"))
	if userEnds.IsZero() || !tokenEnds.IsZero() && tokenEnds.Before(userEnds) {
		return tokenEnds, err
	}
	return userEnds, err
}

// unixTime takes 0 for never.
func unixTime(seconds int64) time.Time {
	if seconds <= 0 {
		return time.Time{}
	}
	return time.Unix(seconds, 0).UTC()
}
