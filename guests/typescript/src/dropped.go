package main

import (
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/microsoft/typescript-go/internal/json"
	"github.com/microsoft/typescript-go/internal/scanner"
	"github.com/microsoft/typescript-go/internal/tspath"
	"github.com/microsoft/typescript-go/internal/vfs/osvfs"
)

// metafile is the part that we read of esbuild's account of a build.
type metafile struct {
	Inputs map[string]struct {
		Imports []struct {
			Path     string `json:"path"`
			External bool   `json:"external"`
		} `json:"imports"`
		Format string `json:"format"`
	} `json:"inputs"`
	Outputs map[string]struct {
		EntryPoint string   `json:"entryPoint"`
		Exports    []string `json:"exports"`
	} `json:"outputs"`
}

// misreadFiles reports the files that are not UTF-8, if esbuild has put U+FFFD into the code for
// bytes that it could not read. In a comment they do no harm.
func misreadFiles(root projectRoot, account, code string) (all []record) {
	var build metafile
	if !strings.Contains(code, "\uFFFD") || json.Unmarshal([]byte(account), &build) != nil {
		return nil
	}
	for _, name := range sortedKeys(build.Inputs) {
		if text, _ := os.ReadFile(root.join(name)); !utf8.Valid(text) {
			all = append(all, record{"file": name, "message": "The file is not in UTF-8; save it as UTF-8."})
		}
	}
	return all
}

func mayExist(folder, specifier string) bool {
	name := path.Join(folder, specifier)
	stems := []string{name, tspath.RemoveFileExtension(name)}
	endings := []string{"", ".ts", ".tsx", ".mts", ".cts", ".d.ts", ".d.mts", ".d.cts", ".js", ".jsx", ".json"}
	return slices.ContainsFunc(stems, func(stem string) bool {
		return slices.ContainsFunc(endings, func(ending string) bool {
			_, err := os.Stat(stem + ending)
			return err == nil
		})
	})
}

// droppedImports reports the imports of files that are missing or outside the root, but that
// esbuild never looked for, because a TypeScript file makes no use of their values.
func droppedImports(root projectRoot, account, code string) (all []record) {
	var build metafile
	if json.Unmarshal([]byte(account), &build) != nil {
		return nil
	}
	for _, name := range sortedKeys(build.Inputs) {
		folder, lost := path.Dir(root.join(name)), map[string]bool{}
		for _, each := range build.Inputs[name].Imports {
			if each.External && isPath(each.Path) && tspath.HasTSFileExtension(name) &&
				(root.climbsOut(folder, each.Path) || !mayExist(folder, each.Path)) &&
				!strings.Contains(code, strconv.Quote(each.Path)) {
				lost[each.Path] = true
			}
		}
		if len(lost) == 0 {
			continue
		}
		text, _ := osvfs.FS().ReadFile(root.join(name))
		file := parse(root.join(name), text)
		for _, specifier := range file.Imports() {
			wanted := specifier.Text()
			if !lost[wanted] {
				continue
			}
			severity, cause := "warning", "The bundle needs nothing of it."
			if root.climbsOut(folder, wanted) || root.importLeaves(folder, wanted) {
				severity, cause = "error", leavesRoot
			}
			line, column := placeOf(file, scanner.GetTokenPosOfNode(specifier, file, false))
			all = append(all, record{
				"file": name, "line": line, "column": column, "severity": severity,
				"message": fmt.Sprintf("Could not resolve %q. %s", wanted, cause),
			})
		}
	}
	return all
}
