package main

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	"gorm.io/gorm"

	"github.com/snowshard/snowshard/idgen"
)

// settings come from the flags, or else the environment, or else the file.
type settings struct {
	Databases []string
	Layout    string
	Zone      string

	file string
	// folder is what a relative SQLite path starts from.
	folder string
}

const maxConfigBytes = 1 << 20

func (s *settings) load() error {
	if s.Databases == nil {
		s.Databases = strings.Fields(os.Getenv("SNOWSHARD_DATABASES"))
	}
	path := cmp.Or(s.file, "snowshard.yaml")
	file, err := readConfig(path)
	switch {
	case s.file == "" && errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return usage("%s: %v", path, err)
	case len(s.Databases) == 0:
		s.Databases, s.folder = file.Databases, filepath.Dir(path)
	}
	s.Layout = cmp.Or(s.Layout, os.Getenv("SNOWSHARD_LAYOUT"), file.Layout)
	s.Zone = cmp.Or(s.Zone, os.Getenv("SNOWSHARD_TIME_ZONE"), file.Zone)
	return nil
}

var plainKey = regexp.MustCompile(`^[\pL\d _-]{1,40}$`)

// readConfig gives messages of its own where the library's would quote a value.
func readConfig(path string) (s settings, err error) {
	f, err := os.Open(path)
	if err != nil {
		return s, errors.Unwrap(err)
	}
	defer f.Close()
	limited := &io.LimitedReader{R: f, N: maxConfigBytes + 1}
	decoder := yaml.NewDecoder(limited)
	var document, further yaml.Node
	err = decoder.Decode(&document)
	for err == nil && (further.IsZero() || further.Content[0].Tag == "!!null") {
		err = decoder.Decode(&further)
	}
	switch {
	case limited.N == 0:
		return s, errors.New("it is larger than 1 MiB")
	case err == nil:
		return s, errors.New("it holds several YAML documents")
	case !errors.Is(err, io.EOF):
		return s, err
	case document.IsZero() || document.Content[0].Tag == "!!null":
		return s, nil
	case document.Content[0].Kind != yaml.MappingNode:
		return s, errors.New("it must have the key databases, with a list of addresses under it")
	}
	var keys map[string]yaml.Node
	if err := document.Decode(&keys); err != nil {
		return s, err
	}
	lines := map[string]*string{"layout": &s.Layout, "time_zone": &s.Zone}
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		switch value := keys[key]; {
		case key == "databases":
			if value.Decode(&s.Databases) != nil || value.Kind == yaml.SequenceNode && len(value.Content) != len(s.Databases) {
				return s, errors.New("databases must be a list, with a dash, a space and one address on each line")
			}
		case lines[key] != nil:
			if value.Decode(lines[key]) != nil {
				return s, errors.New(key + " must be one line of text")
			}
		case plainKey.MatchString(key):
			return s, errors.New(`unknown key "` + key + `"; the keys are databases, layout and time_zone`)
		default:
			return s, errors.New("it has an unknown key; the keys are databases, layout and time_zone")
		}
	}
	return s, nil
}

func (s *settings) dialectors() (dialectors []gorm.Dialector, err error) {
	if err := s.load(); err != nil {
		return nil, err
	}
	if len(s.Databases) == 0 {
		return nil, usage("no database was given; use --db, SNOWSHARD_DATABASES or snowshard.yaml")
	}
	for n, address := range s.Databases {
		d, err := dialectorOf(strings.TrimSpace(address), s.folder)
		if err != nil {
			return nil, usage("the address of database %d: %v", n, err)
		}
		dialectors = append(dialectors, d)
	}
	return dialectors, nil
}

// layout returns nil if none was given.
func (s *settings) layout() (*idgen.Layout, error) {
	if s.Layout == "" {
		return nil, nil
	}
	layout, err := idgen.ParseLayout(strings.Join(strings.Fields(s.Layout), " "))
	return &layout, err
}

// zone returns nil if none was given.
func (s *settings) zone() (*time.Location, error) {
	name := strings.TrimSpace(s.Zone)
	if name == "" {
		return nil, nil
	}
	zone, err := time.LoadLocation(name)
	if err != nil {
		return nil, usage("%q is not a time zone such as UTC, Local or Asia/Tokyo", name)
	}
	return zone, nil
}
