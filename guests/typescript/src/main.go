// tsgo and esbuild as one compiler guest; docs/typescript.md has the protocol. Go allows the
// imports of tsgo's internal packages because this module's path lies below tsgo's own.
package main

import (
	"fmt"
	"maps"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"unsafe"

	"github.com/microsoft/typescript-go/internal/vfs/osvfs"
)

//go:wasmimport ortet take
func take(to unsafe.Pointer, length uint32)

//go:wasmimport ortet reply
func reply(message unsafe.Pointer, length uint32)

// A collection walks the whole library, so the first waits until the heap has grown by this share
// of it. Most tasks end sooner.
const collectorPercent = 150

// Work on deeply nested code grows with the square of the depth, so this is what ends it soon.
const mostStackBytes = 8 << 20

//go:wasmexport ortet_init
func initialize() int32 {
	// Little garbage at any time keeps the golden image small.
	debug.SetGCPercent(25)
	debug.SetMaxStack(mostStackBytes)
	loadLibrary()
	warmUp()
	debug.SetGCPercent(collectorPercent)
	runtime.GC()
	return 0
}

// warmUp fills the tables that the compilers make on first use.
func warmUp() {
	const code = "export const a: number[] = [1].map((n) => n + 1);"
	files := runFiles{FS: osvfs.FS(), given: sources{"/a.ts": code, toolsFile: ""}}
	runProblems(files, "/a.ts", len(code))
	emitRun(files, "/a.ts")
}

func perform(task record) (record, error) {
	root := projectRoot(field[string](task, "root"))
	entries, _ := texts(task["entries"])
	options := field[record](task, "options")
	switch field[string](task, "task") {
	case "check":
		for _, name := range sortedKeys(options) {
			return nil, fmt.Errorf("tsgo has no option %q; its options go in tsconfig.json", name)
		}
		return record{"diagnostics": check(root, entries)}, nil
	case "bundle":
		return bundle(root, entries, options)
	case "translate":
		return translate(root, options), nil
	}
	// The host learns from such a run which pages to fault in ahead of time.
	warmUp()
	return record{}, nil
}

//go:wasmexport ortet_eval
func evaluate(length, _ uint32) {
	request := make([]byte, length)
	take(unsafe.Pointer(unsafe.SliceData(request)), length)
	value, err := perform(field[record]((&decoder{request}).value().(record), "inputs"))
	if err != nil {
		value = record{"refusal": err.Error()}
	}
	message := appendValue(nil, record{"value": value})
	reply(unsafe.Pointer(unsafe.SliceData(message)), uint32(len(message)))
}

func sortedKeys[T any](of map[string]T) []string { return slices.Sorted(maps.Keys(of)) }

func validText(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }

func main() {}
