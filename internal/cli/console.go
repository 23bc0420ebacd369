package cli

import (
	"bufio"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lmittmann/tint"
	"golang.org/x/term"

	"pvebox/internal/cli/render"
)

// terminal returns the file descriptor behind w, if it is a terminal.
func terminal(w io.Writer) (fd int, ok bool) {
	f, ok := w.(*os.File)
	if !ok {
		return 0, false
	}
	return int(f.Fd()), term.IsTerminal(int(f.Fd()))
}

func wantsColor(w io.Writer) bool {
	_, ok := terminal(w)
	return ok && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
}

// console is stderr. On a terminal it keeps a progress line below all else.
type console struct {
	out  io.Writer
	live bool

	mu      sync.Mutex
	showing bool
	step    string
	drawn   time.Time
}

func newConsole(out io.Writer) *console {
	_, live := terminal(out)
	return &console{out: out, live: live && os.Getenv("TERM") != "dumb"}
}

const eraseLine = "\r\x1b[K"

func (c *console) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.showing {
		fmt.Fprint(c.out, eraseLine)
		c.showing = false
	}
	return c.out.Write(p)
}

// clear removes the progress line. Call it before writing to stdout.
func (c *console) clear() { _, _ = c.Write(nil) }

func (c *console) progress(cluster, step string, done, total int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.live || step == c.step && time.Since(c.drawn) < 100*time.Millisecond {
		return
	}
	line := cluster + ": " + step
	if total > 0 {
		line += fmt.Sprintf(" %d/%d", done, total)
	}
	// A line that wraps cannot be erased.
	fd, _ := terminal(c.out)
	width, _, err := term.GetSize(fd)
	if err != nil || width < 2 {
		width = 80
	}
	fmt.Fprintf(c.out, "%s%.*s", eraseLine, width-1, render.Safe(line))
	c.showing, c.step, c.drawn = true, step, time.Now()
}

// startLog sets up the logger. level applies unless the operator chose one.
func (a *app) startLog(level slog.Level) error {
	if name := strings.Replace(strings.ToLower(a.logLevel), "warning", "warn", 1); name != "" && level.UnmarshalText([]byte(name)) != nil {
		return usagef("the log level %q is not debug, info, warn or error", a.logLevel)
	}
	_, onTerminal := terminal(a.stderr.out)
	switch format := strings.ToLower(a.logFormat); {
	case format == "text", format == "" && onTerminal:
		a.log = slog.New(tint.NewTextHandler(a.stderr, &tint.Options{
			Level: level, TimeFormat: time.TimeOnly, NoColor: !wantsColor(a.stderr.out), ReplaceAttr: safeAttr,
		}))
	case format == "json", format == "":
		a.log = slog.New(slog.NewJSONHandler(a.stderr, &slog.HandlerOptions{Level: level, ReplaceAttr: safeAttr}))
	default:
		return usagef("the log format %q is not text or json", a.logFormat)
	}
	return nil
}

// safeAttr spells out control characters: tint passes escape sequences on, and
// JSON leaves some that a terminal acts on.
func safeAttr(_ []string, attr slog.Attr) slog.Attr {
	if kind := attr.Value.Kind(); kind == slog.KindString || kind == slog.KindAny {
		if text := attr.Value.String(); render.Safe(text) != text {
			return slog.String(attr.Key, render.Safe(text))
		}
	}
	return attr
}

// confirm asks a person. Without a terminal the answer is no.
func (a *app) confirm(question string) bool {
	if _, ok := terminal(os.Stdin); !ok {
		return false
	}
	fmt.Fprint(a.stderr, question+" [y/N] ")
	answer, _ := bufio.NewReader(os.Stdin).ReadString('\n') // No answer is no.
	return slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer)))
}
