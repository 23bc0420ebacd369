package schema

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync"
)

// API is Proxmox's description of itself: path, then HTTP method, then definition.
type API map[string]map[string]Endpoint

// Endpoint is the definition of one method on one path.
type Endpoint struct {
	Parameters struct {
		Properties Object `json:"properties"`
	} `json:"parameters"`
	Permissions struct {
		Check json.RawMessage `json:"check"`
	} `json:"permissions"`
	ProxyTo string `json:"proxyto"`
}

var loaded sync.Map

// Load reads api-8.json or api-9.json from dir, once for each process.
func Load(dir string, major int) (API, error) {
	path := filepath.Join(dir, fmt.Sprintf("api-%d.json", major))
	read, _ := loaded.LoadOrStore(path, sync.OnceValues(func() (API, error) {
		data, err := os.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf("read Proxmox's API schema: %w", err)
		}
		var api API
		if err := json.Unmarshal(data, &api); err != nil {
			return nil, fmt.Errorf("read %s: %w", path, err)
		}
		return api, nil
	}))
	return read.(func() (API, error))()
}

// scalar is a JSON string or number, as text. Perl writes either for the same value.
type scalar string

func (s *scalar) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		return json.Unmarshal(data, (*string)(s))
	}
	if string(data) != "null" {
		*s = scalar(data)
	}
	return nil
}

func (s scalar) number() float64 {
	n, _ := strconv.ParseFloat(string(s), 64)
	return n
}

// flag is a Perl truth value.
type flag bool

func (f *flag) UnmarshalJSON(data []byte) error {
	var s scalar
	err := s.UnmarshalJSON(data)
	*f = s != "" && s != "0" && s != "false"
	return err
}

// UnmarshalJSON reads a format's name or its keys.
func (f *Format) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		return json.Unmarshal(data, &f.Name)
	}
	return json.Unmarshal(data, &f.Keys)
}
