package config

import (
	"bytes"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"strings"
	"sync"
	"unicode"

	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"pvebox/internal/model"
)

// maxFileSize is far above any config, token or bundle of certificates.
const maxFileSize = 1 << 20

// readFile reads a small file, and says what is wrong if it cannot.
func readFile(path string) ([]byte, error) {
	var data []byte
	f, err := os.Open(path)
	if err == nil {
		defer f.Close()
		data, err = io.ReadAll(io.LimitReader(f, maxFileSize+1))
	}
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("cannot read %s: %w", quote(path), cause.Err)
	}
	if len(data) > maxFileSize {
		return nil, fmt.Errorf("%s is larger than 1 MiB; is it the right file?", quote(path))
	}
	return data, err
}

// asUTF8 drops a byte order mark, and converts the UTF-16 that PowerShell writes.
func asUTF8(data []byte) []byte {
	text, _, _ := transform.Bytes(textunicode.BOMOverride(transform.Nop), data) // It replaces what it cannot decode.
	// A line end that a Unix tool has added to UTF-16 is half a character.
	return bytes.TrimSuffix(text, []byte("\uFFFD"))
}

// cleaner turns a secret as it was saved into the text to send. Its errors
// never hold any of the text.
type cleaner func(text string) (string, error)

// secretFromFile returns a secret that follows its file. While the file is
// missing or half written, the last good value stands.
func secretFromFile(path string, clean cleaner) (model.Secret, error) {
	read := func() (string, error) {
		data, err := readFile(path)
		if err != nil {
			return "", err
		}
		return clean(string(asUTF8(data)))
	}
	last, err := read()
	if err != nil {
		return model.Secret{}, err
	}
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
		var mu sync.Mutex
		return model.SecretFrom(func() string {
			mu.Lock()
			defer mu.Unlock()
			if text, err := read(); err == nil {
				last = text
			}
			return last
		}), nil
	}
	// A pipe can be read only once.
	return model.NewSecret(last), nil
}

// cleanPassword drops only the line end, as spaces may be part of a password.
func cleanPassword(text string) (string, error) {
	if text = strings.TrimRight(text, "\r\n"); text == "" {
		return "", errors.New("is empty")
	}
	return text, nil
}

// unquote drops the quotes that "docker run --env-file" leaves on a value.
func unquote(text string) string {
	text = strings.TrimSpace(string(asUTF8([]byte(text))))
	if len(text) >= 2 && text[0] == text[len(text)-1] && (text[0] == '"' || text[0] == '\'') {
		return strings.TrimSpace(text[1 : len(text)-1])
	}
	return text
}

var tokenPrefix = regexp.MustCompile(`(?i)^(authorization: *)?(token +|bearer +|pveapitoken[= ] *)?`)

// cleanToken drops what comes with a token that is copied from a header.
func cleanToken(text string) (string, error) {
	text = tokenPrefix.ReplaceAllString(unquote(text), "")
	switch {
	case text == "":
		return "", errors.New("is empty")
	case strings.ContainsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || !unicode.IsPrint(r) }):
		return "", errors.New("has a space, a second line or a hidden character; give the token alone")
	}
	return text, nil
}

func cleanNetBoxToken(text string) (string, error) {
	token, err := cleanToken(text)
	key, secret, _ := strings.Cut(token, ".")
	switch {
	case strings.Contains(token, "@") && strings.Contains(token, "!"):
		return "", errors.New("looks like a Proxmox token; NetBox's is nbt_KEY.SECRET, or 40 characters")
	case strings.HasPrefix(key, "nbt_") && secret == "":
		return "", errors.New("lacks the secret; a v2 token is nbt_KEY.SECRET, which NetBox shows only when the token is made")
	}
	return token, err
}

func cleanProxmoxToken(text string) (string, error) {
	token, err := cleanToken(text)
	if err != nil {
		return "", fmt.Errorf("%w, as user@realm!id=secret", err)
	}
	if missing := missingFromProxmoxToken(token); missing != "" {
		return "", fmt.Errorf("must be user@realm!id=secret, but lacks %s", missing)
	}
	return token, nil
}

func missingFromProxmoxToken(token string) string {
	if !strings.ContainsAny(token, "@!=") {
		return `"user@realm!id=" before the secret`
	}
	bang := strings.LastIndex(token, "!")
	if bang < 0 && !strings.Contains(token, "=") {
		return `"!id=secret" after the user`
	}
	id, secret, _ := strings.Cut(token[bang+1:], "=")
	at := strings.LastIndex(token[:max(bang, 0)], "@")
	switch {
	case bang < 0 || id == "":
		return `"!id", the token's name (in a shell, put single quotes round the value)`
	case secret == "":
		return `"=secret", which Proxmox shows only when the token is made`
	case at < 0 || at == bang-1:
		return `"@realm" after the user, such as @pve`
	case at == 0:
		return "the user"
	}
	return ""
}

// readCAs reads certificates in PEM or DER.
func readCAs(path string) (*x509.CertPool, error) {
	data, err := readFile(path)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if cert, err := x509.ParseCertificate(data); err == nil {
		pool.AddCert(cert)
	} else if !pool.AppendCertsFromPEM(asUTF8(data)) {
		return nil, fmt.Errorf("%s holds no certificate; it should have a line BEGIN CERTIFICATE", quote(path))
	}
	return pool, nil
}
