package netbox

import "encoding/json"

// Chosen is the row that an object field names. The zero value is none, which is
// also how NetBox shows one that was deleted.
type Chosen struct {
	ID   int    `json:"id"`
	Name string `json:"display"`
}

// Chosen reads an object field.
func (c Custom) Chosen(name string) (row Chosen) {
	if text := c[name]; text != "" {
		_ = json.Unmarshal([]byte(text), &row) // Anything else names no row.
	}
	return row
}
