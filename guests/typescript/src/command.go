package main

// The guest as the command tsc, which sees the sandbox's own tree.

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path"
	"strings"
	"time"
	"unsafe"

	"github.com/microsoft/typescript-go/internal/bundled"
	"github.com/microsoft/typescript-go/internal/execute"
	"github.com/microsoft/typescript-go/internal/vfs"
	"github.com/microsoft/typescript-go/internal/vfs/osvfs"
)

// With this and a file's path, it prints the answer that guests/js/lib/typescript.js reads.
const translateOption = "--translateForNode"

//go:wasmimport ortet getcwd
func getcwd(to unsafe.Pointer, capacity uint32) int32

//go:wasmimport wasi_snapshot_preview1 args_sizes_get
func argumentSizes(count, bytes unsafe.Pointer) uint32

//go:wasmimport wasi_snapshot_preview1 args_get
func readArguments(pointers, text unsafe.Pointer) uint32

// arguments stands in for os.Args, which holds those of the golden image.
func arguments() []string {
	var count, bytes uint32
	argumentSizes(unsafe.Pointer(&count), unsafe.Pointer(&bytes))
	pointers, text := make([]uint32, count+1), make([]byte, bytes+1)
	readArguments(unsafe.Pointer(&pointers[0]), unsafe.Pointer(&text[0]))
	return strings.Split(string(text), "\x00")[min(count, 1):count]
}

type system struct {
	folder string
	start  time.Time
}

func (system) Writer() io.Writer                    { return os.Stdout }
func (system) FS() vfs.FS                           { return bundled.WrapFS(osvfs.FS()) }
func (system) DefaultLibraryPath() string           { return bundled.LibPath() }
func (s system) GetCurrentDirectory() string        { return s.folder }
func (system) WriteOutputIsTTY() bool               { return false }
func (system) GetWidthOfTerminal() int              { return 0 }
func (system) GetEnvironmentVariable(string) string { return "" }
func (system) Now() time.Time                       { return time.Now() }
func (s system) SinceStart() time.Duration          { return time.Since(s.start) }

func runCommand(words []string) int {
	if len(words) == 2 && words[0] == translateOption {
		files := runFiles{FS: osvfs.FS(), isWhole: true}
		files.config = configAbove(files, path.Dir(words[1]))
		if json.NewEncoder(os.Stdout).Encode(emitRun(files, words[1])) != nil {
			return 1
		}
		return 0
	}
	var folder [4096]byte
	length := getcwd(unsafe.Pointer(&folder), uint32(len(folder)))
	if length <= 0 {
		fmt.Fprintln(os.Stderr, "tsc: the working directory has been removed")
		return 1
	}
	here := system{string(folder[:length]), time.Now()}
	return int(execute.CommandLine(context.Background(), here, words, nil).Status)
}

//go:wasmexport _start
func start() { os.Exit(runCommand(arguments())) }
