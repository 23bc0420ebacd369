package resource

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strconv"

	"pvebox/internal/model"
)

// Secret returns the secret that "secret:NAME" refers to. It is not set for no name.
func (p *Plan) Secret(name string) (model.Secret, error) {
	secret := p.Settings.Secrets[name]
	if name != "" && secret.Reveal() == "" {
		return secret, fmt.Errorf("pvebox's config has no secret %q; correct the name, or ask its administrator to add it under secrets", model.Line(name, 64))
	}
	return secret, nil
}

// SecretMark stands for a named secret in the baseline of a field of the object's
// intent. It is a keyed hash, so that NetBox's readers cannot test guesses.
func (o *Object) SecretMark(field, name string) string {
	if name == "" {
		return ""
	}
	r, key := o.Row, o.Plan.Key
	which := keyedHash(key, "key")[:6]
	mark := model.Hash(name)[:6] + "-" + which + "-" + keyedHash(key, strconv.Itoa(r.Ref().ID)+" "+o.Plan.Settings.Secrets[name].Reveal())
	// Under a new Proxmox token the old hash says nothing. Setting a guest's
	// password again would make its next boot a first one.
	if base := r.Next.Base[IntentPrefix+field]; len(base.NetBox) == len(mark) && base.NetBox[:6] == mark[:6] && base.NetBox[7:13] != which {
		r.SetBase(IntentPrefix+field, model.Pair{Proxmox: base.Proxmox, NetBox: mark})
	}
	return mark
}

func keyedHash(key model.Secret, text string) string {
	mac := hmac.New(sha256.New, []byte(key.Reveal()))
	mac.Write([]byte(text))
	return hex.EncodeToString(mac.Sum(nil)[:12])
}
