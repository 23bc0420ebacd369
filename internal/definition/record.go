package definition

import (
	"encoding/json"
	"fmt"
	"time"
)

const (
	// TagPrefix and a name make the slug of a definition's tag, and the name of its config context.
	TagPrefix = "pvebox-def-"
	// ContextKey holds records by name. It is not the key for intent, because a
	// config context whose tag is deleted applies to every VM.
	ContextKey = "pvebox_definitions"
	// format is the version of the stored form that this build reads and writes.
	format = 1
)

// Record is a saved definition.
type Record struct {
	Summary
	// Revision is always 1: a record is never changed.
	Revision  int       `json:"revision"`
	CreatedAt time.Time `json:"createdAt,omitzero"`
	UpdatedAt time.Time `json:"updatedAt,omitzero"`
	// Fault says why a listed record cannot be used. It then has only its name.
	Fault *Fault `json:"error,omitempty"`
}

type stored struct {
	Format int `json:"format"`
	Record
}

// NewRecord is the record of a definition that is saved now.
func NewRecord(d *Definition, now time.Time) Record {
	now = now.UTC().Truncate(time.Second)
	return Record{Summary: d.Summary(), Revision: 1, CreatedAt: now, UpdatedAt: now}
}

// Stored is the value of ContextKey in the record's config context.
func (r Record) Stored() json.RawMessage {
	data, _ := json.Marshal(map[string]stored{r.Name: {format, r}}) // No field can fail to marshal.
	return data
}

// Open finds a record in the value of ContextKey, and checks it.
func Open(value json.RawMessage, name string) (Record, *Definition, *Fault) {
	var records map[string]json.RawMessage
	if json.Unmarshal(value, &records) != nil || records[name] == nil {
		return Record{}, nil, Missing()
	}
	var s stored
	err := json.Unmarshal(records[name], &s)
	if s.Format > format {
		return Record{}, nil, &Fault{Code: NewerFormat, Message: fmt.Sprintf("it is stored in format %d, and this pvebox reads format %d; upgrade pvebox", s.Format, format)}
	}
	if err == nil && s.Format == format && digest(s.YAML) == s.Hash && s.Name == name && s.Fault == nil {
		if d, err := parse([]byte(s.YAML)); err == nil && d.Name == name && d.Hash() == s.Hash {
			return s.Record, d, nil
		}
	}
	return Record{}, nil, Edited(name)
}

// Missing is the fault of a name that has no record.
func Missing() *Fault {
	return &Fault{Code: NotFound, Message: "no definition has that name; pvebox definition list shows those that are saved"}
}

// Edited is the fault of a record that is not as it was saved.
func Edited(name string) *Fault {
	return &Fault{Code: Damaged, Message: "it was edited in NetBox and no longer matches its hash; undo the edit, or delete the config context " +
		TagPrefix + name + " and add the definition again"}
}
