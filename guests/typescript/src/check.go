package main

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/microsoft/typescript-go/internal/ast"
	"github.com/microsoft/typescript-go/internal/bundled"
	"github.com/microsoft/typescript-go/internal/compiler"
	"github.com/microsoft/typescript-go/internal/core"
	"github.com/microsoft/typescript-go/internal/diagnostics"
	"github.com/microsoft/typescript-go/internal/scanner"
	"github.com/microsoft/typescript-go/internal/tsoptions"
	"github.com/microsoft/typescript-go/internal/vfs/osvfs"
)

type spot struct {
	file     string
	position int
}

// A report gathers diagnostics, and the places that ask for a name outside the root.
type report struct {
	root    projectRoot
	found   []*ast.Diagnostic
	refused map[spot]*ast.Diagnostic
}

func (r *report) refuse(file *ast.SourceFile, position int, message *diagnostics.Message, name string) {
	refusal := ast.NewDiagnostic(file, core.NewTextRange(position, position), message, name)
	r.refused[spot{file.FileName(), position}] = refusal
}

func (r *report) refuseInSource(program *compiler.Program, file *ast.SourceFile) {
	folder := path.Dir(file.FileName())
	for _, specifier := range file.Imports() {
		name := specifier.Text()
		isFound := program.GetResolvedModuleFromModuleSpecifier(file, specifier).IsResolved()
		if isPath(name) && r.root.climbsOut(folder, name) || !isFound && r.root.importLeaves(folder, name) {
			r.refuse(file, scanner.GetTokenPosOfNode(specifier, file, false),
				diagnostics.Cannot_find_module_0_or_its_corresponding_type_declarations, name)
		}
	}
	for _, reference := range file.ReferencedFiles {
		name := reference.FileName
		if r.root.climbsOut(folder, name) || r.root.linksOut(path.Join(folder, name)) {
			r.refuse(file, reference.Pos(), diagnostics.File_0_not_found, name)
		}
	}
}

func (r *report) refuseInConfig(h host, config *tsoptions.ParsedCommandLine) {
	if config.ConfigFile == nil {
		return
	}
	for _, name := range append([]string{config.ConfigName()}, config.ExtendedSourceFiles()...) {
		text, _ := h.FS().ReadFile(name)
		file := tsoptions.NewTsconfigSourceFileFromFilePath(name, "", text).SourceFile
		for _, wanted := range namesInConfig(file) {
			folder := path.Dir(name)
			if r.root.climbsOut(folder, wanted.Text()) || r.root.linksOut(path.Join(folder, wanted.Text())) {
				r.refuse(file, scanner.GetTokenPosOfNode(wanted, file, false),
					diagnostics.Cannot_read_file_0, wanted.Text())
			}
		}
	}
}

// add checks one program. As in tsc, syntax errors hide type errors, which they would confuse.
// Unlike there, errors in the options do not.
func (r *report) add(h host, config *tsoptions.ParsedCommandLine) {
	ctx, options := context.Background(), config.CompilerOptions()
	options.NoEmit = core.TSTrue
	// Checking tsgo's own library takes seconds, and finds nothing.
	options.SkipDefaultLibCheck = options.SkipDefaultLibCheck.DefaultIfUnknown(core.TSTrue)
	program := h.program(config)
	r.refuseInConfig(h, config)
	for _, file := range program.SourceFiles() {
		if !bundled.IsBundled(file.FileName()) {
			r.refuseInSource(program, file)
		}
	}
	syntax := program.GetSyntacticDiagnostics(ctx, nil)
	r.found = slices.Concat(r.found, syntax, program.GetConfigFileParsingDiagnostics(), program.GetProgramDiagnostics())
	if len(syntax) > 0 || len(config.FileNames()) == 0 {
		return
	}
	program.BindSourceFiles()
	types := program.GetSemanticDiagnostics(ctx, nil)
	if len(types) == 0 && options.GetEmitDeclarations() {
		types = program.GetDeclarationDiagnostics(ctx, nil)
	}
	r.found = slices.Concat(r.found, types, program.GetGlobalDiagnostics(ctx))
}

// namedFile is the file that a diagnostic without one speaks of.
func namedFile(d *ast.Diagnostic) string {
	for _, argument := range d.MessageArgs() {
		if path.IsAbs(argument) {
			return argument
		}
	}
	return ""
}

func (r *report) describe(d *ast.Diagnostic, isRefusal bool) record {
	name, line, column := namedFile(d), 0, 0
	if file := d.File(); file != nil {
		name = strings.TrimPrefix(file.FileName(), bundled.LibPath()+"/")
		if d.Pos() >= 0 {
			line, column = placeOf(file, d.Pos())
		}
	}
	message := messageOf(d)
	if isRefusal || d.File() == nil && name != "" && r.root.linksOut(name) {
		message = d.String() + " " + leavesRoot
	}
	return record{
		"file": name, "line": line, "column": column, "message": message,
		"code":     fmt.Sprint("TS", d.Code()),
		"severity": core.IfElse(d.Category() == diagnostics.CategoryError, "error", "warning"),
	}
}

// records has one diagnostic for each refusal, in place of what tsgo says of the same name.
func (r *report) records() (all []record) {
	for _, d := range compiler.SortAndDeduplicateDiagnostics(r.found) {
		isCovered := len(r.refused) > 0 && namedFile(d) != "" && !r.root.holds(namedFile(d))
		if d.File() != nil {
			isCovered = r.refused[spot{d.File().FileName(), d.Pos()}] != nil
		}
		if !isCovered {
			all = append(all, r.describe(d, false))
		}
	}
	for _, refusal := range r.refused {
		all = append(all, r.describe(refusal, true))
	}
	return all
}

func check(root projectRoot, entries []string) (all []record) {
	h := newHost(string(root), projectFiles{osvfs.FS(), root})
	work := plan{root: root, host: h, units: map[string]*unit{}}
	result := report{root: root, refused: map[spot]*ast.Diagnostic{}}
	complain := func(message string) {
		all = append(all, record{"code": "TS18003", "message": message})
	}
	if len(entries) == 0 {
		entries = []string{""}
	}
	for _, entry := range entries {
		if !work.add(root.join(entry)) {
			complain(fmt.Sprintf("The tsconfig.json above '%s' includes no file in it.", entry))
		}
	}
	for _, name := range sortedKeys(work.units) {
		if u := work.units[name]; u != nil && (u.isWhole || len(u.entries) > 0) {
			u.narrow()
			result.add(h, u.config)
		}
	}
	if work.loose != nil {
		config := work.virtualConfig()
		if len(config.FileNames()) == 0 {
			complain("No TypeScript file was found.")
		}
		result.add(h, config)
	}
	result.found = append(result.found, work.found...)
	return append(all, result.records()...)
}
