package main

import (
	"errors"
	"fmt"
	"path"
	"strconv"
	"strings"
	"unicode/utf16"

	"github.com/evanw/esbuild/pkg/api"
)

func choose[T any](out *T, value any, choices map[string]T) error {
	name, _ := value.(string)
	choice, isKnown := choices[name]
	if !isKnown {
		return fmt.Errorf("must be one of %s", strings.Join(sortedKeys(choices), ", "))
	}
	*out = choice
	return nil
}

func setOption(build *api.BuildOptions, name string, value any) error {
	flag, isFlag := value.(bool)
	switch name {
	case "format":
		return choose(&build.Format, value, map[string]api.Format{
			"esm": api.FormatESModule, "cjs": api.FormatCommonJS, "iife": api.FormatIIFE,
		})
	case "platform":
		return choose(&build.Platform, value, map[string]api.Platform{
			"node": api.PlatformNode, "browser": api.PlatformBrowser, "neutral": api.PlatformNeutral,
		})
	case "target":
		return choose(&build.Target, value, map[string]api.Target{
			"es2015": api.ES2015, "es2016": api.ES2016, "es2017": api.ES2017, "es2018": api.ES2018,
			"es2019": api.ES2019, "es2020": api.ES2020, "es2021": api.ES2021, "es2022": api.ES2022,
			"es2023": api.ES2023, "es2024": api.ES2024, "esnext": api.ESNext,
		})
	case "external":
		var isList bool
		if build.External, isList = texts(value); !isList {
			return errors.New("must be a list of strings")
		}
		return nil
	case "minify":
		build.MinifyWhitespace, build.MinifyIdentifiers, build.MinifySyntax = flag, flag, flag
	case "sourcemap":
		if flag {
			build.Sourcemap = api.SourceMapInline
		}
	default:
		return errors.New("is none of external, format, minify, platform, sourcemap and target")
	}
	if !isFlag {
		return errors.New("must be true or false")
	}
	return nil
}

// fence refuses names that lead out. esbuild puts each error at the import that asked.
func fence(root projectRoot) api.Plugin {
	refusal := func(name string) []api.Message {
		return []api.Message{{Text: fmt.Sprintf("Could not resolve %q. %s", name, leavesRoot)}}
	}
	return api.Plugin{Name: "root", Setup: func(build api.PluginBuild) {
		build.OnResolve(api.OnResolveOptions{Filter: `^/|\.\.`},
			func(args api.OnResolveArgs) (result api.OnResolveResult, _ error) {
				if isPath(args.Path) && root.climbsOut(args.ResolveDir, args.Path) {
					result.Errors = refusal(args.Path)
				}
				return result, nil
			})
		build.OnLoad(api.OnLoadOptions{Filter: `^/`, Namespace: "file"},
			func(args api.OnLoadArgs) (result api.OnLoadResult, _ error) {
				if !root.holds(args.Path) {
					result.Errors = refusal(args.Path)
				}
				return result, nil
			})
	}}
}

// unresolved is the name in a message of a failed import, else empty.
func unresolved(message string) string {
	quoted, isOne := strings.CutPrefix(message, "Could not resolve ")
	if name, err := strconv.Unquote(quoted); isOne && err == nil {
		return name
	}
	return ""
}

func describeMessage(root projectRoot, message api.Message, severity string) record {
	name, line, column, text := "", 0, 0, message.Text
	wanted, folder := unresolved(text), string(root)
	if at := message.Location; at != nil && at.File != joinedName {
		// esbuild counts bytes, a BOM's among them.
		before := strings.TrimPrefix(at.LineText[:min(at.Column, len(at.LineText))], "\uFEFF")
		name, line, column = at.File, at.Line, len(utf16.Encode([]rune(before)))+1
		folder = path.Dir(root.join(name))
		if strings.HasPrefix(at.LineText, "\xff\xfe") || strings.HasPrefix(at.LineText, "\xfe\xff") {
			text = "The file is in UTF-16; save it as UTF-8."
		}
	} else if wanted != "" {
		name = path.Clean(wanted)
	}
	if wanted != "" && root.importLeaves(folder, wanted) {
		text += ". " + leavesRoot
	}
	return record{
		"file": name, "line": line, "column": column,
		"severity": severity, "code": message.ID, "message": text,
	}
}

func bundle(root projectRoot, entries []string, options record) (record, error) {
	build := api.BuildOptions{
		AbsWorkingDir: string(root),
		Bundle:        true,
		Charset:       api.CharsetUTF8,
		Format:        api.FormatESModule,
		LogLevel:      api.LogLevelSilent,
		Metafile:      true,
		Platform:      api.PlatformNode,
		Plugins:       []api.Plugin{fence(root)},
		Target:        api.ES2022,
	}
	for _, name := range sortedKeys(options) {
		if err := setOption(&build, name, options[name]); err != nil {
			return nil, fmt.Errorf("esbuild's option %q %w", name, err)
		}
	}
	switch len(entries) {
	case 0:
		return nil, errors.New("a bundle needs an entry")
	case 1:
		build.EntryPoints = []string{"./" + entries[0]}
	default:
		if clashes := join(&build, entries); clashes != nil {
			return record{"code": "", "diagnostics": clashes}, nil
		}
	}
	result, code := api.Build(build), ""
	var all []record
	for _, message := range result.Errors {
		all = append(all, describeMessage(root, message, "error"))
	}
	for _, message := range result.Warnings {
		all = append(all, describeMessage(root, message, "warning"))
	}
	if len(result.OutputFiles) > 0 {
		code = string(result.OutputFiles[0].Contents)
	}
	all = append(all, droppedImports(root, result.Metafile, code)...)
	if misread := misreadFiles(root, result.Metafile, code); misread != nil {
		all, code = append(all, misread...), ""
	}
	return record{"code": code, "diagnostics": all}, nil
}
