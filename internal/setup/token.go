package setup

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"strings"
	"time"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/tokenfile"
)

// TokenOptions says what becomes of the daemon's token.
type TokenOptions struct {
	// Replace makes a new one though there is one, which is then deleted.
	Replace bool
	// File takes a new token. Without one, Show does.
	File string
	Show func(model.Secret) error
}

// undelivered ends the description of a token until somebody has it. So a run that
// is stopped in between leaves one that the next run knows to replace.
const undelivered = " Not handed over yet."

func (p *Plan) planToken() error {
	o, description := p.options.Token, "For the daemon "+p.options.Hook.Name()+". "+netbox.SetupMark+"."
	var current *netbox.WholeRow
	var spent []*netbox.WholeRow
	for _, row := range p.tables[netbox.Tokens] {
		if !row.RefersTo("user", p.user.ID) || strings.TrimSuffix(row.Text("description"), undelivered) != description {
			continue
		}
		if o.Replace || row.Text("description") != description || hasExpired(row) {
			spent = append(spent, row)
			continue
		}
		// Two are left by a replacement that was stopped. The later one was handed over last.
		if current != nil {
			spent = append(spent, current)
		}
		current = row
	}
	info, err := os.Lstat(o.File)
	switch {
	case current != nil && o.File != "" && errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("the daemon has a token already, which NetBox does not show again, so %s cannot be written; add --new-token to replace it", o.File)
	case current != nil:
	case err == nil && !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a plain file, so it cannot take the token; name another", o.File)
	default:
		where := "is shown once"
		if err == nil {
			where = "replaces what is in " + o.File
		} else if o.File != "" {
			where = "goes into " + o.File
		}
		p.Steps = append(p.Steps, Step{Verb: netbox.Create, Kind: netbox.Tokens.Name, Name: "of " + userName, Details: []string{where},
			do: func(ctx context.Context) error { return p.issueToken(ctx, description) }})
	}
	for _, row := range spent {
		p.Steps = append(p.Steps, Step{Verb: netbox.Delete, Kind: netbox.Tokens.Name, Name: "of " + userName, Details: []string{"made " + row.Text("created")},
			do: func(ctx context.Context) error { return netbox.Remove(ctx, p.client, netbox.Tokens, row.ID) }})
	}
	return nil
}

func hasExpired(token *netbox.WholeRow) bool {
	end, err := time.Parse(time.RFC3339, token.Text("expires"))
	return err == nil && end.Before(time.Now())
}

func (p *Plan) issueToken(ctx context.Context, description string) (err error) {
	row, o := &netbox.Ref{}, p.options.Token
	create := func() (model.Secret, error) { return p.createToken(ctx, row, description+undelivered) }
	if o.File != "" {
		err = tokenfile.SaveAlone(o.File, create)
	} else if secret, failure := create(); failure == nil {
		err = o.Show(secret)
	} else {
		err = failure
	}
	if err == nil {
		_, err = netbox.Save(ctx, p.client, netbox.Tokens, row, netbox.BodyOf(netbox.Attrs{"description": netbox.Text(description)}))
	}
	return err
}

// createToken proposes a secret, since up to 4.6 some releases never show the one that
// they make. From 4.7 NetBox makes its own, and shows it.
func (p *Plan) createToken(ctx context.Context, row *netbox.Ref, description string) (model.Secret, error) {
	const length = 40
	proposed := (rand.Text() + rand.Text())[:length]
	body := netbox.BodyOf(netbox.Attrs{"user": netbox.To(p.user), "description": netbox.Text(description), "write_enabled": netbox.Literal("true")})
	if !p.catalog.Version.AtLeast(5, 0) {
		body.Set("key", netbox.Text(proposed))
		_, err := netbox.Save(ctx, p.client, netbox.Tokens, row, body)
		return model.NewSecret(proposed), err
	}
	body.Set("token", netbox.Text(proposed))
	saved, err := netbox.Save(ctx, p.client, netbox.Tokens, row, body)
	v1 := netbox.StatusOf(err) == http.StatusBadRequest && strings.Contains(err.Error(), "API_TOKEN_PEPPERS")
	if v1 {
		body.Set("version", netbox.Literal("1"))
		saved, err = netbox.Save(ctx, p.client, netbox.Tokens, row, body)
	}
	if err != nil {
		return model.Secret{}, err
	}
	secret := cmp.Or(saved.Text("token"), proposed)
	if !v1 {
		secret = "nbt_" + saved.Text("key") + "." + secret
	}
	return model.NewSecret(secret), nil
}
