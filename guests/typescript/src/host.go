package main

import (
	"strings"

	"github.com/microsoft/typescript-go/internal/ast"
	"github.com/microsoft/typescript-go/internal/binder"
	"github.com/microsoft/typescript-go/internal/bundled"
	"github.com/microsoft/typescript-go/internal/compiler"
	"github.com/microsoft/typescript-go/internal/core"
	"github.com/microsoft/typescript-go/internal/parser"
	"github.com/microsoft/typescript-go/internal/scanner"
	"github.com/microsoft/typescript-go/internal/tsoptions"
	"github.com/microsoft/typescript-go/internal/tspath"
	"github.com/microsoft/typescript-go/internal/vfs"
	"github.com/microsoft/typescript-go/internal/vfs/osvfs"
)

// The lib.*.d.ts files, parsed and bound in the golden image. No compiler option changes either.
var library = map[string]*ast.SourceFile{}

func parse(name, text string) *ast.SourceFile {
	options := ast.SourceFileParseOptions{FileName: name, Path: tspath.ToPath(name, "/", true)}
	options.ExternalModuleIndicatorOptions.Force = !tspath.IsDeclarationFileName(name)
	return parser.ParseSourceFile(options, text, core.GetScriptKindFromFileName(name))
}

func loadLibrary() {
	files := bundled.WrapFS(osvfs.FS())
	for _, base := range bundled.LibNames {
		name := bundled.LibPath() + "/" + base
		text, _ := files.ReadFile(name)
		library[name] = parse(name, text)
		binder.BindSourceFile(library[name])
	}
}

type host struct{ compiler.CompilerHost }

func newHost(folder string, files vfs.FS) host {
	return host{compiler.NewCachedFSCompilerHost(folder, bundled.WrapFS(files), bundled.LibPath(), nil, nil)}
}

func (h host) GetSourceFile(options ast.SourceFileParseOptions) *ast.SourceFile {
	if file := library[options.FileName]; file != nil {
		return file
	}
	return h.CompilerHost.GetSourceFile(options)
}

func (h host) program(config *tsoptions.ParsedCommandLine) *compiler.Program {
	return compiler.NewProgram(compiler.ProgramOptions{
		Host:                        h,
		Config:                      config,
		SingleThreaded:              core.TSTrue,
		UseSourceOfProjectReference: true,
	})
}

// projectFiles shows tsgo the project and nothing else of the guest's files, such as its devices.
type projectFiles struct {
	vfs.FS
	root projectRoot
}

func (f projectFiles) FileExists(name string) bool {
	return f.root.holds(name) && f.FS.FileExists(name)
}

func (f projectFiles) ReadFile(name string) (string, bool) {
	if !f.root.holds(name) {
		return "", false
	}
	return f.FS.ReadFile(name)
}

func writeChain(out *strings.Builder, d *ast.Diagnostic, indent string) {
	out.WriteString(d.String())
	for _, cause := range d.MessageChain() {
		out.WriteString("\n" + indent)
		writeChain(out, cause, indent+"  ")
	}
}

func messageOf(d *ast.Diagnostic) string {
	var out strings.Builder
	writeChain(&out, d, "  ")
	return out.String()
}

// placeOf counts from 1, and columns in UTF-16 units.
func placeOf(file *ast.SourceFile, position int) (line, column int) {
	line, units := scanner.GetECMALineAndUTF16CharacterOfPosition(file, position)
	return line + 1, int(units) + 1
}

// walk visits a node and all that it holds.
func walk(node *ast.Node, visit func(*ast.Node)) {
	var each func(*ast.Node) bool
	each = func(node *ast.Node) bool {
		visit(node)
		return node.ForEachChild(each)
	}
	each(node)
}
