package pvesim

import (
	"crypto/sha1"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// conf is a guest's config file.
type conf struct {
	current   Options
	pending   Options
	deletes   map[string]bool // pending deletes, and whether each is forced
	snapshots map[string]Options
	cloudInit Options     // the values that the cloud-init drive was last built from
	raw       [][2]string // a container's lxc.* lines
}

func newConf(current Options) conf {
	return conf{current: current.clone(), pending: Options{}, deletes: map[string]bool{}, snapshots: map[string]Options{}}
}

func (c conf) clone() conf {
	c.current, c.pending, c.deletes = c.current.clone(), c.pending.clone(), maps.Clone(c.deletes)
	return c
}

// merged returns the options as they will be once nothing is pending.
func (c conf) merged() Options {
	merged := c.current.clone()
	maps.Copy(merged, c.pending)
	for key := range c.deletes {
		delete(merged, key)
	}
	return merged
}

// latest returns an option's pending value, or else its current one.
func (c conf) latest(key string) string {
	if value, ok := c.pending[key]; ok {
		return value
	}
	return c.current[key]
}

func (c conf) revert(key string) {
	delete(c.pending, key)
	delete(c.deletes, key)
}

// dropSettled forgets pending changes that would change nothing.
func (c conf) dropSettled() {
	maps.DeleteFunc(c.pending, func(key, value string) bool { return c.current.has(key) && c.current[key] == value })
	maps.DeleteFunc(c.deletes, func(key string, _ bool) bool { return !c.current.has(key) })
}

var (
	sectionLine = regexp.MustCompile(`(?i)^\[((?:special:|pve:)?[a-z][a-z0-9_-]+)\]\s*$`)
	optionLine  = regexp.MustCompile(`^([a-z][a-z_-]*\d*):\s*(.+?)\s*$`)
	rawLine     = regexp.MustCompile(`^(lxc\.[a-z0-9_.-]+)(?::|\s*=)\s*(.*?)\s*$`)
)

// parseConf reads a config file. Of two sections with one name, the last counts.
func parseConf(kind Kind, text string) conf {
	c := newConf(nil)
	sections, name := map[string]Options{"": c.current}, ""
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		line = strings.TrimRight(line, "\r\n")
		if m := sectionLine.FindStringSubmatch(line); m != nil {
			if name = m[1]; among(strings.ToLower(name), "pending pve:pending") {
				name = "PENDING"
			}
			sections[name] = Options{}
		} else if comment, isComment := strings.CutPrefix(line, "#"); isComment {
			sections[name]["description"] += unescape(comment) + "\n"
		} else if m := rawLine.FindStringSubmatch(line); m != nil && name == "" {
			c.raw = append(c.raw, [2]string{m[1], m[2]})
		} else if m := optionLine.FindStringSubmatch(line); m != nil {
			sections[name][m[1]] = m[2]
		}
	}
	for name, section := range sections {
		if section.has("description") {
			section["description"] = storedDescription(kind, section["description"])
		}
		if name == "PENDING" {
			c.pending = section.without("delete")
			for key := range strings.FieldsFuncSeq(section["delete"], func(r rune) bool { return r == ',' }) {
				c.deletes[strings.TrimPrefix(key, "!")] = key[0] == '!'
			}
		} else if name != "" && !strings.Contains(name, ":") {
			c.snapshots[name] = section
		}
	}
	return c
}

// storedDescription returns a description as it reads back from the file's comment lines.
func storedDescription(kind Kind, text string) string {
	if kind == QEMU {
		return strings.TrimRight(text, " \t\r\n\f\v")
	}
	if text = strings.TrimRight(text, "\n"); text == "" {
		return ""
	}
	return text + "\n"
}

// String writes the file. Descriptions are quoted, which is all that a digest needs.
func (c conf) String() string {
	var file strings.Builder
	section := func(title string, options Options) {
		if title != "" && len(options) > 0 {
			file.WriteString("[" + title + "]\n")
		}
		for _, key := range options.keys() {
			value := options[key]
			if key == "description" {
				value = fmt.Sprintf("%q", value)
			}
			file.WriteString(key + ": " + value + "\n")
		}
	}
	section("", c.current)
	for _, line := range c.raw {
		file.WriteString(line[0] + ": " + line[1] + "\n")
	}
	pending := c.pending.clone()
	if len(c.deletes) > 0 {
		pending["delete"] = strings.Join(slices.Sorted(maps.Keys(c.deletes)), ",")
	}
	section("PENDING", pending)
	for _, name := range sortedKeys(c.snapshots) {
		section(name, c.snapshots[name])
	}
	return file.String()
}

func digestOf(text string) string { return fmt.Sprintf("%x", sha1.Sum([]byte(text))) }
