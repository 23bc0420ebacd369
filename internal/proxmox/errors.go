package proxmox

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"

	pve "github.com/luthermonson/go-proxmox"
	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/transport"
)

// The statuses with which pveproxy reports on the node that it passed a request to.
const (
	statusNodeUnreachable = 595
	statusBrokeFirst      = 596
	statusBrokeLast       = 599
)

const maxMessage = 600 // characters

// Error is a refusal by Proxmox, or a task's failure. Its text is one line, and
// holds no credential.
type Error struct {
	// Status is the HTTP status, or 0 for a task.
	Status  int
	Message string
	// Fields has the cause for each parameter that was refused.
	Fields       map[string]string
	Method, Path string
	advice       string
	// kind is set where the client itself refuses, and has no words of Proxmox's to classify.
	kind Refusal
}

func (e *Error) Error() string {
	text := e.Cause()
	if e.advice != "" {
		text += "; " + e.advice
	}
	if e.Status == 0 {
		return text
	}
	return fmt.Sprintf("Proxmox answered %d to %s %s: %s", e.Status, e.Method, e.Path, text)
}

// Cause is Proxmox's own words: the message, and then each parameter's.
func (e *Error) Cause() string {
	fields := lo.Map(slices.Sorted(maps.Keys(e.Fields)), func(name string, _ int) string { return name + ": " + e.Fields[name] })
	if len(fields) == 0 {
		return e.Message
	}
	return oneLine(e.Message+" ("+strings.Join(fields, "; ")+")", 2*maxMessage)
}

// DeniedError means that a privilege is missing. Retrying will not help.
type DeniedError struct {
	// Privilege and Path are empty if Proxmox named none, as for what only
	// root@pam may do. "A|B" means that either would do.
	Privilege, Path string
	// Identity is the user or token that lacks it.
	Identity string
	// Err is the 403, if the lack was learnt from one.
	Err *Error
}

func (e *DeniedError) Error() string {
	if e.Privilege == "" && e.Err != nil {
		return e.Err.Error()
	}
	return fmt.Sprintf("%s lacks %s on %s in Proxmox; %s", e.Identity, strings.ReplaceAll(e.Privilege, "|", " or "), e.Path, e.Fix())
}

// Fix says how to grant the privilege. For reading it advises the root, since a
// grant on a deeper path replaces what was inherited there.
func (e *DeniedError) Fix() string {
	user, _, isToken := strings.Cut(e.Identity, "!")
	privilege, _, _ := strings.Cut(e.Privilege, "|")
	switch {
	case strings.HasSuffix(privilege, ".Audit") && isToken:
		return fmt.Sprintf("run on a node: pveum acl modify / --roles PVEAuditor --users %s --tokens %s", model.ShellQuote(user), model.ShellQuote(e.Identity))
	case strings.HasSuffix(privilege, ".Audit"):
		return "run on a node: pveum acl modify / --roles PVEAuditor --users " + model.ShellQuote(user)
	case isToken:
		return "add it to a role that both the token and its user have there: pveum role modify ROLE --append 1 --privs " + privilege
	}
	return "add it to a role that the user has there: pveum role modify ROLE --append 1 --privs " + privilege
}

func (e *DeniedError) Unwrap() error {
	if e.Err == nil {
		return nil
	}
	return e.Err
}

// ReplyError is a reply that claims success but cannot be understood.
type ReplyError struct{ Method, Path, Reason string }

func (e *ReplyError) Error() string {
	return fmt.Sprintf("cannot understand the reply to %s %s: %s; %s", e.Method, e.Path, e.Reason, adviceURL)
}

const adviceURL = "check that the URL leads to Proxmox VE 8 or 9, such as https://pve1.example.net:8006"

var (
	deniedPattern   = regexp.MustCompile(`\((/[^,]*), ([\w.]+(?:[|,][\w.]+)*)\)`)
	rootOnlyPattern = regexp.MustCompile(`(?i)only root|(only allowed for|!=) root@pam`)
	secretParam     = regexp.MustCompile(`password|secret|keyring|encryption-key|^keys$`)
	userInURL       = regexp.MustCompile(`(://)[^/\s]+@`)
)

// refused builds the error for a reply that is no success. It does not wrap the
// library's, which holds the reply as it came.
func (a *account) refused(r request, who credentials, reply *pve.APIError) error {
	hide := a.hider(r, who)
	e := &Error{Status: reply.StatusCode, Method: r.method, Path: r.path}
	e.Message = oneLine(hide.Replace(cmp.Or(reply.Message, http.StatusText(e.Status), "no reason given")), maxMessage)
	e.Fields = lo.MapEntries(reply.Errors, func(name, cause string) (string, string) {
		return oneLine(hide.Replace(name), maxMessage), oneLine(hide.Replace(cause), maxMessage)
	})
	e.advice = a.advise(e)
	if e.Status != http.StatusForbidden {
		return e
	}
	denied := &DeniedError{Identity: a.identity(), Err: e}
	if m := deniedPattern.FindStringSubmatch(e.Message); m != nil {
		denied.Path, denied.Privilege = m[1], m[2]
	}
	return denied
}

func (a *account) advise(e *Error) string {
	switch {
	case e.Status == http.StatusUnauthorized && a.options.Token.IsSet():
		user, _, _ := strings.Cut(a.identity(), "!")
		return fmt.Sprintf("the token %s is unknown, has expired or has another secret: check it with: pveum user token list %s",
			a.identity(), model.ShellQuote(user))
	case e.Status == http.StatusUnauthorized:
		return fmt.Sprintf("check the password of %s, and that the name ends in its realm, such as @pam", a.identity())
	case rootOnlyPattern.MatchString(e.Message):
		return "this needs a login as root@pam with its password, and no token will do"
	case e.Status == http.StatusForbidden:
		return fmt.Sprintf("see what %s may do under Datacenter > Permissions", a.identity())
	case e.Status == http.StatusNotFound: // Proxmox itself has no 404
		return adviceURL
	case e.Status == statusNodeUnreachable:
		return "the node is down, or cut off from the one at the URL"
	}
	return ""
}

// hider replaces each secret that pvebox has or a request carried, should a reply repeat one.
func (a *account) hider(r request, who credentials) *strings.Replacer {
	// Hiding less than this would garble the message, and the gaps would spell it.
	const shortest = 4
	_, tokenSecret := splitToken(who.token)
	secrets := []string{tokenSecret, who.ticket, who.csrf}
	for _, secret := range append([]model.Secret{a.options.Password}, a.options.Hidden...) {
		secrets = append(secrets, secret.Reveal())
	}
	for name, value := range r.params {
		if secretParam.MatchString(name) {
			secrets = append(secrets, value)
		}
	}
	for _, secret := range secrets {
		// A proxy may quote the request as it was encoded.
		quoted, _ := json.Marshal(secret) // A text always marshals.
		secrets = append(secrets, string(quoted[1:len(quoted)-1]), url.QueryEscape(secret))
	}
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })
	var pairs []string
	for _, secret := range secrets {
		if len(secret) >= shortest {
			pairs = append(pairs, secret, "[hidden]")
		}
	}
	return strings.NewReplacer(pairs...)
}

// oneLine makes text from outside fit for a log line or a row: printable, single
// spaces, no login in a URL, and at most limit characters.
func oneLine(text string, limit int) string {
	words := strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	return model.Line(userInURL.ReplaceAllString(strings.Join(words, " "), "$1[hidden]@"), limit)
}

func statusOf(err error) int {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Status
	}
	return 0
}

func says(err error, pattern *regexp.Regexp) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && pattern.MatchString(e.Cause())
}

// Transient reports whether the cause passes by itself: a lock, a lost quorum,
// a node or network that is down. A write may be [Uncertain] as well, and then
// its outcome has to be read before it is sent again.
func Transient(err error) bool {
	if _, ok := errors.AsType[*transport.Error](err); ok {
		return !misconfigured(err)
	}
	status := statusOf(err)
	return status == http.StatusTooManyRequests || status >= http.StatusBadGateway && status <= http.StatusGatewayTimeout ||
		status >= statusNodeUnreachable && status <= statusBrokeLast || RefusalOf(err) == Locked
}

// misconfigured reports whether a transport error stays until a person acts.
func misconfigured(err error) bool {
	_, redirect := errors.AsType[*transport.RedirectError](err)
	_, pin := errors.AsType[*transport.PinError](err)
	_, certificate := errors.AsType[*tls.CertificateVerificationError](err)
	return redirect || pin || certificate
}

// Uncertain reports whether a write that failed may have happened all the same.
func Uncertain(err error) bool {
	if _, ok := errors.AsType[*transport.Error](err); ok {
		_, redirect := errors.AsType[*transport.RedirectError](err)
		return !transport.Unsent(err) && !redirect
	}
	_, garbled := errors.AsType[*ReplyError](err)
	status := statusOf(err)
	return garbled || status == http.StatusBadGateway || status == http.StatusGatewayTimeout ||
		status >= statusBrokeFirst && status <= statusBrokeLast
}

// Moved reports whether the guest is not on the node that was asked. It may
// have migrated, or be gone; only [Client.IsFree] proves the latter.
func Moved(err error) bool { return RefusalOf(err) == NotOnNode }

// NoRoute reports whether the server, or a proxy before it, does not offer a route at all.
func NoRoute(err error) bool { return statusOf(err) == http.StatusNotImplemented }

// Retryable reports whether a request met a lock, lost a race, or did not get through.
func Retryable(err error) bool {
	return Transient(err) || LostRace(err) || errors.Is(err, context.Canceled)
}
