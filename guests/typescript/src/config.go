package main

import (
	"path"
	"slices"
	"strings"

	"github.com/microsoft/typescript-go/internal/ast"
	"github.com/microsoft/typescript-go/internal/core"
	"github.com/microsoft/typescript-go/internal/json"
	"github.com/microsoft/typescript-go/internal/tsoptions"
	"github.com/microsoft/typescript-go/internal/tspath"
)

const configName = "tsconfig.json"

// A unit is one program to check: a configuration, and which of its files were asked for.
type unit struct {
	config  *tsoptions.ParsedCommandLine
	entries []string
	isWhole bool
}

// A plan sorts entries into units.
type plan struct {
	root  projectRoot
	host  host
	units map[string]*unit // by the configuration's file
	loose []string         // entries that no configuration is above
	found []*ast.Diagnostic
}

// open gives nil for a configuration that cannot be read.
func (p *plan) open(name string) *unit {
	if _, isKnown := p.units[name]; !isKnown {
		config, errors := tsoptions.GetParsedCommandLineOfConfigFile(name, &core.CompilerOptions{}, nil, p.host, nil)
		p.found = append(p.found, errors...)
		p.units[name] = nil
		if config != nil {
			p.units[name] = &unit{config: config}
		}
	}
	return p.units[name]
}

// family is a unit and all that it refers to, directly or not.
func (p *plan) family(head *unit) []*unit {
	all := []*unit{head}
	for i := 0; i < len(all); i++ {
		for _, name := range all[i].config.ResolvedProjectReferencePaths() {
			// The program reports a reference that is missing, with its place.
			if !p.host.FS().FileExists(name) {
				continue
			}
			if next := p.open(name); next != nil && !slices.Contains(all, next) {
				all = append(all, next)
			}
		}
	}
	return all
}

// nearestConfig finds a link that leads out too, so that it is reported and not passed over.
func (p *plan) nearestConfig(folder string) string {
	for ; p.root.holds(folder); folder = path.Dir(folder) {
		name := path.Join(folder, configName)
		if p.host.FS().FileExists(name) || p.root.linksOut(name) && !p.root.linksOut(folder) {
			return name
		}
	}
	return ""
}

// add returns false for a folder in which the configuration above it lists no file.
func (p *plan) add(entry string) bool {
	isFolder := p.host.FS().DirectoryExists(entry)
	name := p.nearestConfig(core.IfElse(isFolder, entry, path.Dir(entry)))
	if name == "" {
		p.loose = append(p.loose, entry)
		return true
	}
	head := p.open(name)
	if head == nil {
		return true
	}
	isListed := false
	for _, member := range p.family(head) {
		if entry == path.Dir(name) || entry == name {
			member.isWhole, isListed = true, true
			continue
		}
		for _, file := range member.config.FileNames() {
			if file == entry || strings.HasPrefix(file, entry+"/") {
				member.entries, isListed = append(member.entries, file), true
			}
		}
	}
	if !isListed && !isFolder {
		head.entries = append(head.entries, entry)
	}
	return isListed || !isFolder
}

// virtualConfig serves the entries that have no tsconfig.json.
func (p *plan) virtualConfig() *tsoptions.ParsedCommandLine {
	var files, folders []string
	for _, entry := range p.loose {
		if p.host.FS().DirectoryExists(entry) {
			folders = append(folders, entry+"/**/*")
		} else {
			files = append(files, entry)
		}
	}
	hasJS := slices.ContainsFunc(files, tspath.HasJSFileExtension)
	settings := record{"compilerOptions": record{
		"target": "es2022", "module": "preserve", "moduleDetection": "force", "jsx": "preserve",
		"types": []string{}, "skipLibCheck": true, "strict": true, "noEmit": true,
		"allowImportingTsExtensions": true, "allowJs": hasJS, "checkJs": hasJS,
	}}
	if folders != nil {
		settings["include"] = folders
	} else {
		settings["files"] = files
	}
	text, _ := json.Marshal(settings)
	name := p.root.join(configName)
	source := tsoptions.NewTsconfigSourceFileFromFilePath(name, tspath.Path(name), string(text))
	config := tsoptions.ParseJsonSourceFileConfigFileContent(source, p.host, string(p.root), nil, nil, name, nil, nil, nil)
	// No diagnostic may point into a file that the user cannot see.
	paths := tspath.ComparePathsOptions{UseCaseSensitiveFileNames: true, CurrentDirectory: string(p.root)}
	names := slices.Compact(slices.Sorted(slices.Values(append(files, config.FileNames()...))))
	return tsoptions.NewParsedCommandLine(config.CompilerOptions(), names, paths)
}

// narrow keeps of a configuration's files the entries, and the declarations that they may rely on.
func (u *unit) narrow() {
	const emptyFilesList, noInputs = 18002, 18003
	parsed := u.config.ParsedConfig
	if !u.isWhole {
		parsed.FileNames = core.Filter(parsed.FileNames, tspath.IsDeclarationFileName)
		// This option demands that every file be listed.
		parsed.CompilerOptions.Composite = core.TSUnknown
	}
	parsed.FileNames = slices.Concat(parsed.FileNames, u.entries)
	if len(u.entries) > 0 {
		u.config.Errors = slices.DeleteFunc(u.config.Errors, func(d *ast.Diagnostic) bool {
			return d.Code() == emptyFilesList || d.Code() == noInputs
		})
	}
}

// namesInConfig finds the strings by which a configuration asks for other files.
func namesInConfig(file *ast.SourceFile) (names []*ast.Node) {
	walk(file.AsNode(), func(node *ast.Node) {
		keys := []string{"extends", "files", "include", "references"}
		if !ast.IsPropertyAssignment(node) || node.Initializer() == nil {
			return
		}
		if key := node.Name(); ast.IsStringLiteral(key) && slices.Contains(keys, key.Text()) {
			walk(node.Initializer(), func(value *ast.Node) {
				if ast.IsStringLiteral(value) {
					names = append(names, value)
				}
			})
		}
	})
	return names
}
