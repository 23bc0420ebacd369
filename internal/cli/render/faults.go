package render

import (
	"io"
	"strings"

	"pvebox/internal/validate"
)

// Faults writes faults under their places.
func Faults(w io.Writer, faults []validate.Fault, o Options) error {
	p := printer{Options: o}
	for i, f := range faults {
		if i == 0 || f.Place != faults[i-1].Place || f.URL != faults[i-1].URL {
			p.paragraph(bold, f.Place+"  "+f.URL)
		}
		p.line(red, "  ! "+strings.TrimPrefix(f.Path+": ", ": ")+f.Reason)
	}
	p.paragraph(plain, plural(len(faults), "fault", "faults")+".")
	return p.flush(w)
}
