package netbox

import "strings"

// Refusal is why NetBox would not save a row. It gives no codes, so its sentences
// are told apart here and nowhere else.
type Refusal int

// The kinds of refusal.
const (
	Unclassified Refusal = iota
	// MissingCustomField means that a required custom field has no value.
	MissingCustomField
	// InPopulatedRange means that an address is in a range that is marked populated.
	InPopulatedRange
)

// RefusalOf classifies the Reason of an op.
func RefusalOf(reason string) Refusal {
	switch reason = strings.ToLower(reason); {
	case strings.Contains(reason, " inside range "):
		return InPopulatedRange
	case strings.Contains(reason, "custom field") && strings.Contains(reason, "required"):
		return MissingCustomField
	}
	return Unclassified
}
