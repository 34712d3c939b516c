package main

import (
	"encoding/binary"
	"fmt"
	"math"
)

// A record is a map of the wire form that guests/abi.h defines.
type record = map[string]any

// A decoder reads what the host wrote, which is well formed.
type decoder struct{ rest []byte }

func (d *decoder) take(length int) []byte {
	taken := d.rest[:length]
	d.rest = d.rest[length:]
	return taken
}

func (d *decoder) count() int { return int(binary.LittleEndian.Uint32(d.take(4))) }

func (d *decoder) value() any {
	switch tag := d.take(1)[0]; tag {
	case 'T', 'F':
		return tag == 'T'
	case 'I':
		return int(binary.LittleEndian.Uint64(d.take(8)))
	case 'D':
		return math.Float64frombits(binary.LittleEndian.Uint64(d.take(8)))
	case 'S', 'G':
		length := d.count()
		return string(d.take(length + 1)[:length])
	case 'B':
		return d.take(d.count())
	case 'L':
		items := make([]any, d.count())
		for i := range items {
			items[i] = d.value()
		}
		return items
	case 'M':
		fields := record{}
		for range d.count() {
			key := fmt.Sprint(d.value())
			fields[key] = d.value()
		}
		return fields
	}
	return nil
}

func appendHead(out []byte, tag byte, count int) []byte {
	return binary.LittleEndian.AppendUint32(append(out, tag), uint32(count))
}

func appendValue(out []byte, value any) []byte {
	switch value := value.(type) {
	case int:
		return binary.LittleEndian.AppendUint64(append(out, 'I'), uint64(value))
	case string:
		value = validText(value)
		return append(append(appendHead(out, 'S', len(value)), value...), 0)
	case []record:
		out = appendHead(out, 'L', len(value))
		for _, item := range value {
			out = appendValue(out, item)
		}
		return out
	case record:
		out = appendHead(out, 'M', len(value))
		for _, key := range sortedKeys(value) {
			out = appendValue(appendValue(out, key), value[key])
		}
		return out
	}
	panic(fmt.Sprintf("a %T has no wire form", value))
}

// field gives the zero value for what is absent or of another type.
func field[T any](from record, key string) T {
	value, _ := from[key].(T)
	return value
}

// texts reads a list of strings.
func texts(value any) (all []string, ok bool) {
	items, ok := value.([]any)
	for _, item := range items {
		text, isText := item.(string)
		all, ok = append(all, text), ok && isText
	}
	return all, ok
}
