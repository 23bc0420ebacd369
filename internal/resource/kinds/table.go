package kinds

import (
	"html"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"pvebox/internal/model"
	"pvebox/internal/resource"
)

// maxCell is the most characters of a name or note that a table shows.
const maxCell = 200

// table is Markdown, which NetBox renders in a long text. It is empty without rows.
func table(header []string, rows [][]string) string {
	if len(rows) == 0 {
		return ""
	}
	lines := []string{"| " + strings.Join(header, " | ") + " |", strings.Repeat("|---", len(header)) + "|"}
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, text := range row {
			cells[i] = plain(text)
		}
		lines = append(lines, "| "+strings.Join(cells, " | ")+" |")
	}
	return strings.Join(lines, "\n")
}

// tableText is the codec of a table.
var tableText = resource.Codec[string]{Format: resource.Text.Format, Parse: resource.Text.Parse, Brief: rowsNotIn}

// rowsNotIn tells how a table differs from another. Each row goes by its first two cells, and adds those that have changed.
func rowsNotIn(text, other string) string {
	header, _, _ := strings.Cut(text, "\n")
	width := strings.Count(header, "|") - 1
	if width < 2 {
		return text
	}
	var differing []string
	others := rowsOf(other, width)
	for _, row := range rowsOf(text, width) {
		cells := slices.Compact(slices.Clone(row[:2]))
		if i := slices.IndexFunc(others, func(o []string) bool { return slices.Equal(o[:2], row[:2]) }); i >= 0 {
			if slices.Equal(others[i], row) {
				continue
			}
			for column, cell := range row {
				if cell != others[i][column] {
					cells = append(cells, cell)
				}
			}
		}
		differing = append(differing, strings.Join(cells, " "))
	}
	return strings.Join(differing, "; ")
}

// markup matches each character with a meaning in Markdown or HTML, and each word: an underscore inside one has none.
var markup = regexp.MustCompile("[&<>|\\\\*`~_\\[\\]]|[[:alnum:]]+(?:_[[:alnum:]]+)+")

// plain makes a text that stays text, and in its cell.
func plain(text string) string {
	return markup.ReplaceAllStringFunc(model.Line(text, maxCell), func(found string) string {
		if len(found) > 1 {
			return found
		}
		return "&#" + strconv.Itoa(int(found[0])) + ";"
	})
}

// rowsOf reads back the rows of a table that have some number of cells.
func rowsOf(table string, cells int) (rows [][]string) {
	lines := strings.Split(table, "\n")
	for _, line := range lines[min(2, len(lines)):] {
		row := strings.Split(strings.TrimSuffix(strings.TrimPrefix(line, "|"), "|"), "|")
		for i, cell := range row {
			row[i] = html.UnescapeString(strings.TrimSpace(cell))
		}
		if len(row) == cells {
			rows = append(rows, row)
		}
	}
	return rows
}
