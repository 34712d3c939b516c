package main

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/evanw/esbuild/pkg/api"
	"github.com/microsoft/typescript-go/internal/json"
)

// The name of the file that joins several entries into one.
const joinedName = "<entries>"

func reexport(what, entry string) string {
	quoted, _ := json.Marshal(validText("./" + entry))
	return fmt.Sprintf("export %s from %s;\n", what, quoted)
}

// lostExports gives, for each entry, its names that the joining file does not pass on. It gives
// none for a project with errors, which the real build reports.
func lostExports(build api.BuildOptions, entries []string) map[string][]string {
	build.Format, build.Sourcemap, build.Outdir = api.FormatESModule, api.SourceMapNone, "out"
	build.LogOverride = map[string]api.LogLevel{"ambiguous-reexport": api.LogLevelWarning}
	for number, entry := range entries {
		build.EntryPointsAdvanced = append(build.EntryPointsAdvanced,
			api.EntryPoint{InputPath: "./" + entry, OutputPath: strconv.Itoa(number)})
	}
	result := api.Build(build)
	var account metafile
	if json.Unmarshal([]byte(result.Metafile), &account) != nil {
		return nil
	}
	isLost := map[string]bool{"default": true}
	for _, warning := range result.Warnings {
		var name, file string
		if _, err := fmt.Sscanf(warning.Text, "Re-export of %q in %q", &name, &file); err == nil && file == joinedName {
			isLost[name] = true
		}
	}
	lost := map[string][]string{}
	for number, entry := range entries {
		// The default export of any other kind of file is esbuild's own.
		made := account.Outputs[fmt.Sprintf("out/%d.js", number)]
		if account.Inputs[made.EntryPoint].Format == "esm" {
			lost[entry] = slices.DeleteFunc(made.Exports, func(name string) bool { return !isLost[name] })
		}
	}
	return lost
}

// join makes the build's input a file that runs the entries in order and exports all that they do.
// `export *` silently leaves out a default export, and a name that two entries give different
// meanings. So the first is added, and the second is an error.
func join(build *api.BuildOptions, entries []string) (clashes []record) {
	build.Stdin = &api.StdinOptions{Sourcefile: joinedName, ResolveDir: build.AbsWorkingDir}
	for _, entry := range entries {
		build.Stdin.Contents += reexport("*", entry)
	}
	if build.Format == api.FormatIIFE {
		return nil
	}
	lost, owners := lostExports(*build, entries), map[string]string{}
	for _, entry := range entries {
		for _, name := range lost[entry] {
			if owner, isTaken := owners[name]; !isTaken {
				owners[name] = entry
			} else if owner != entry {
				clashes = append(clashes, record{"file": entry, "message": fmt.Sprintf(
					"%s exports %q too, and a bundle can export only one. "+
						"Rename one, bundle them apart, or choose the format iife.", owner, name)})
			}
		}
	}
	if owner, isTaken := owners["default"]; isTaken {
		build.Stdin.Contents += reexport("{default}", owner)
	}
	return clashes
}
