package selftest

import (
	"errors"
	"fmt"
	"regexp"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/proxmox"
)

// Result is how a check ended.
type Result string

// The results. A check is Skipped if this cluster or token does not allow it, which says nothing of the assumption.
const (
	Passed  Result = "passed"
	Skipped Result = "skipped"
	Failed  Result = "failed"
)

// Check is one assumption, and what became of it. Only Detail can hold text of the cluster's.
type Check struct {
	Name       string `json:"name"`
	Assumption string `json:"assumption"`
	Result     Result `json:"result"`
	// Fields are those of the field reference that it was tried with.
	Fields []string `json:"fields,omitempty"`
	Detail string   `json:"detail,omitempty"`
}

// Report is the outcome of a run.
type Report struct {
	OK       bool `json:"ok"`
	ReadOnly bool `json:"read_only"`
	Stopped  bool `json:"stopped"`
	// Pvebox and Proxmox are versions.
	Pvebox      string  `json:"pvebox"`
	Proxmox     string  `json:"proxmox"`
	Nodes       int     `json:"nodes"`
	Guests      int     `json:"guests"`
	StorageType string  `json:"storage_type,omitempty"`
	Checks      []Check `json:"checks"`
}

// Count is the number of checks with a result.
func (r Report) Count(result Result) int {
	return lo.CountBy(r.Checks, func(c Check) bool { return c.Result == result })
}

func (r *Report) add(c Check, err error) {
	if c.Result = resultOf(err); err != nil {
		c.Detail = model.Line(err.Error(), 600)
	}
	r.Checks = append(r.Checks, c)
}

// skipError says why an assumption cannot be checked here.
type skipError struct{ error }

func skipf(format string, args ...any) error { return skipError{fmt.Errorf(format, args...)} }

func resultOf(err error) Result {
	_, skipped := errors.AsType[skipError](err)
	_, denied := errors.AsType[*proxmox.DeniedError](err)
	switch {
	case err == nil:
		return Passed
	case skipped, denied, proxmox.RefusalOf(err) == proxmox.StorageCannot:
		return Skipped
	}
	return Failed
}

// outOfReach matches the client's reasons for not reading something that are no fault of Proxmox's.
var outOfReach = regexp.MustCompile(` lacks .* in Proxmox|node \S+ is offline|it left node|changed during the pass|Proxmox is working on it|slow to list them`)

// unread turns the reason for which a snapshot or plan lacks something into an error, or nil.
func unread(what, reason string) error {
	switch {
	case reason == "":
		return nil
	case outOfReach.MatchString(reason):
		return skipf("%s: %s", what, reason)
	}
	return fmt.Errorf("%s: %s", what, reason)
}

// worst is the first failure among some errors, else the first reason to skip, with a count of its like.
func worst(errs ...error) error {
	for _, result := range []Result{Failed, Skipped} {
		switch like := lo.Filter(errs, func(err error, _ int) bool { return resultOf(err) == result }); {
		case len(like) == 1:
			return like[0]
		case len(like) > 1:
			return fmt.Errorf("the first of %d: %w", len(like), like[0])
		}
	}
	return nil
}

// refusedAs checks that an error is a refusal which pvebox knows by its words.
func refusedAs(kind proxmox.Refusal, err error) error {
	switch {
	case err == nil:
		return errors.New("Proxmox took the request")
	case proxmox.RefusalOf(err) == kind:
		return nil
	}
	return fmt.Errorf("pvebox does not know this refusal: %w", err)
}

// expect is nil if a condition holds.
func expect(holds bool, format string, args ...any) error {
	if holds {
		return nil
	}
	return fmt.Errorf(format, args...)
}

// asFailure keeps an error from counting as a reason to skip.
func asFailure(err error) error { return errors.New(err.Error()) }
