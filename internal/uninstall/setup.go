package uninstall

import (
	"context"
	"slices"

	"pvebox/internal/netbox"
)

// madeBySetup adds the rows that have setup's mark. A user or group stays if
// people have given it more, which would be lost with it.
func (s *survey) madeBySetup(ctx context.Context) error {
	var theirs []*netbox.WholeRow
	for _, m := range SetupModels {
		rows, err := netbox.ListWhole(ctx, s.client, m)
		if netbox.IsDenied(err) {
			s.unseen = append(s.unseen, m.Type)
		} else if err != nil {
			return err
		}
		for _, row := range rows {
			switch {
			case !row.MadeBySetup():
				if m == netbox.Permissions || m == netbox.Tokens {
					theirs = append(theirs, row)
				}
			case m == netbox.Tokens:
				s.add(m, netbox.Ref{ID: row.ID, Name: "of the user pvebox"}, "")
			case m == netbox.Groups && referred(theirs, row, "groups"):
				s.add(m, row.Ref, "it has a permission that setup did not make")
			case m == netbox.Users && referred(theirs, row, "user", "users"):
				s.add(m, row.Ref, "it has a token or a permission that setup did not make")
			default:
				s.add(m, row.Ref, "")
			}
		}
	}
	return nil
}

func referred(by []*netbox.WholeRow, row *netbox.WholeRow, fields ...string) bool {
	return slices.ContainsFunc(by, func(other *netbox.WholeRow) bool {
		return slices.ContainsFunc(fields, func(field string) bool { return other.RefersTo(field, row.ID) })
	})
}
