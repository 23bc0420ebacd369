package model

import (
	"net/netip"
	"reflect"
	"testing"
	"time"
)

// fill gives a value, and all that is in it, something other than zero.
func fill(v reflect.Value) {
	switch v.Type() {
	case reflect.TypeFor[time.Time]():
		v.Set(reflect.ValueOf(time.Unix(1e9, 0).UTC()))
		return
	case reflect.TypeFor[netip.Addr]():
		v.Set(reflect.ValueOf(netip.MustParseAddr("192.0.2.1")))
		return
	case reflect.TypeFor[netip.Prefix]():
		v.Set(reflect.ValueOf(netip.MustParsePrefix("192.0.2.1/24")))
		return
	}
	switch v.Kind() {
	case reflect.String:
		v.SetString("x")
	case reflect.Bool:
		v.SetBool(true)
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem())
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0))
	case reflect.Map:
		key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		fill(key)
		fill(value)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(key, value)
	case reflect.Struct:
		for _, field := range v.Fields() {
			fill(field)
		}
	default:
		v.Set(reflect.ValueOf(7).Convert(v.Type()))
	}
}

// Copies and comparisons have short cuts for the usual fields. None may overlook another.
func TestNoFieldOfAStateIsOverlooked(t *testing.T) {
	blank := &State{Version: StateVersion}
	for field := range reflect.TypeFor[State]().Fields() {
		state := blank.Clone()
		fill(reflect.ValueOf(state).Elem().FieldByIndex(field.Index))
		want := string(state.JSON())
		for how, got := range map[string]*State{"a clone": state.Clone(), "a part's": state.AsPart().Whole()} {
			if string(got.JSON()) != want || !got.Equal(state) {
				t.Errorf("%s has %s, want %s", how, got.JSON(), want)
			}
		}
		if alike := field.Name == "Row"; state.Equal(blank) != alike || blank.Equal(state) != alike {
			t.Errorf("with %s set, a state equals a blank one: %t", field.Name, !alike)
		}
	}
}

func TestAPartsStateIsNotChangedThroughACopy(t *testing.T) {
	for _, source := range []string{"", "more than a part has"} {
		part := (&State{Version: StateVersion, Source: source, Base: Baseline{"size": Agreed("8", "8")}}).AsPart()
		part.Whole().Base["size"] = Agreed("9", "9")
		if got := part.Whole().Base["size"]; got != Agreed("8", "8") {
			t.Errorf("with the source %q, the baseline became %v", source, got)
		}
	}
}
