package main

// TypeScript as a sandbox's language. The project is then the sandbox's whole tree, and the answer
// is what guests/js/lib/typescript.js reads.

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/microsoft/typescript-go/internal/ast"
	"github.com/microsoft/typescript-go/internal/bundled"
	"github.com/microsoft/typescript-go/internal/compiler"
	"github.com/microsoft/typescript-go/internal/core"
	"github.com/microsoft/typescript-go/internal/diagnostics"
	"github.com/microsoft/typescript-go/internal/tsoptions"
	"github.com/microsoft/typescript-go/internal/tspath"
	"github.com/microsoft/typescript-go/internal/vfs"
	"github.com/microsoft/typescript-go/internal/vfs/osvfs"
)

const (
	homeFolder = "/home/user"
	runName    = "<run>.ts"
	toolsFile  = "/<tools>.d.ts"
	// Node's values are found when the run starts. These of its types have no value.
	nodeTypes = `declare namespace NodeJS {
		type Timeout = any; type Timer = any; type ErrnoException = any; type ProcessEnv = any;
	}`
)

// sources are the texts of files that exist only here, by name.
type sources map[string]string

// runFiles shows the sandbox's tree, which is under root, at "/". With no root there is none,
// unless it is the whole of the guest's.
type runFiles struct {
	vfs.FS
	root    string
	isWhole bool
	given   sources
	config  *core.CompilerOptions
}

func (f runFiles) hasTree() bool { return f.isWhole || f.root != "" }

func (f runFiles) FileExists(name string) bool {
	_, isGiven := f.given[name]
	return isGiven || f.hasTree() && f.FS.FileExists(f.root+name)
}

func (f runFiles) DirectoryExists(name string) bool {
	for given := range f.given {
		if path.Dir(given) == name {
			return true
		}
	}
	return f.hasTree() && f.FS.DirectoryExists(f.root+name)
}

func (f runFiles) ReadFile(name string) (string, bool) {
	if text, isGiven := f.given[name]; isGiven || !f.hasTree() {
		return text, isGiven
	}
	return f.FS.ReadFile(f.root + name)
}

func (f runFiles) Realpath(name string) string {
	return strings.TrimPrefix(f.FS.Realpath(f.root+name), f.root)
}

func (f runFiles) GetAccessibleEntries(name string) vfs.Entries {
	return f.FS.GetAccessibleEntries(f.root + name)
}

func (f runFiles) with(more sources) runFiles {
	f.given = maps.Clone(f.given)
	maps.Copy(f.given, more)
	return f
}

func (f runFiles) program(options *core.CompilerOptions, names ...string) *compiler.Program {
	options.Target = core.ScriptTargetES2025
	options.Module = core.ModuleKindPreserve
	options.ModuleDetection = core.ModuleDetectionKindForce
	options.Jsx = core.JsxEmitReact
	options.Types = []string{}
	options.AllowImportingTsExtensions = core.TSTrue
	options.SuppressOutputPathCheck = core.TSTrue
	follow(options, f.config)
	paths := tspath.ComparePathsOptions{UseCaseSensitiveFileNames: true, CurrentDirectory: "/"}
	return newHost("/", f).program(tsoptions.NewParsedCommandLine(options, names, paths))
}

// problemOf leaves out the file of a problem in the run's own code, whose name only the guest knows.
func problemOf(d *ast.Diagnostic, own string) record {
	line, column := placeOf(d.File(), d.Pos())
	problem := record{"line": line, "column": column, "message": fmt.Sprint("TS", d.Code(), " ", messageOf(d))}
	if d.File().FileName() != own {
		problem["file"] = d.File().FileName()
	}
	return problem
}

// emitRun turns the run, and the TypeScript files that it imports, into JavaScript.
func emitRun(files runFiles, own string) record {
	ctx := context.Background()
	program := files.program(&core.CompilerOptions{
		NoLib:              core.TSTrue,
		PreserveConstEnums: core.TSTrue, // for later runs
		RemoveComments:     core.TSTrue,
		SourceMap:          core.TSTrue,
		NewLine:            core.NewLineKindLF,
	}, own)
	answer, modules := record{"code": ""}, record{}
	var problems []record
	for _, file := range program.SourceFiles() {
		if file.IsDeclarationFile || ast.IsJsonSourceFile(file) || !program.SourceFileMayBeEmitted(file, false) {
			continue
		}
		for _, d := range slices.Concat(program.GetSyntacticDiagnostics(ctx, file), lostDecorators(file, program.Options())) {
			problems = append(problems, problemOf(d, own))
		}
		if problems != nil {
			continue
		}
		if code := emitFile(program, file, file.FileName() == own); file.FileName() == own {
			answer["code"] = code
		} else {
			modules[file.FileName()] = record{"source": file.Text(), "code": code}
		}
	}
	if problems != nil {
		return record{"code": "", "failure": "SyntaxError", "problems": problems}
	}
	if len(modules) > 0 {
		answer["modules"] = modules
	}
	return answer
}

// What is wrong in a module but not in a run, whose values are often of no known type.
func isAllowedInRun(d *ast.Diagnostic) bool {
	const firstImplicitAny, lastImplicitAny = 7000, 7099
	return d.Code() >= firstImplicitAny && d.Code() <= lastImplicitAny ||
		d.Code() == diagnostics.A_return_statement_can_only_be_used_within_a_function_body.Code() ||
		d.Category() != diagnostics.CategoryError
}

// The codes of "Cannot find name" and "Cannot find module" in their several wordings.
var notFound = []int32{2304, 2307, 2503, 2552, 2580, 2581, 2582, 2583, 2584, 2591, 2592, 2593, 2882, 18004}

// runProblems type-checks a run. Only the guest knows the names that JavaScript and inputs have
// made, and its own modules, so it has the last word on those that are not found.
func runProblems(files runFiles, own string, length int) (problems []record) {
	program := files.program(&core.CompilerOptions{
		Lib:                        []string{"lib.esnext.d.ts", "lib.webworker.d.ts"},
		SkipLibCheck:               core.TSTrue,
		Strict:                     core.TSTrue,
		UseUnknownInCatchVariables: core.TSFalse,
		NoEmit:                     core.TSTrue,
	}, toolsFile, own)
	program.BindSourceFiles()
	for _, file := range program.SourceFiles() {
		isEarlierRun := strings.HasPrefix(path.Base(file.FileName()), earlierPrefix)
		if isEarlierRun || bundled.IsBundled(file.FileName()) {
			continue
		}
		for _, d := range program.GetSemanticDiagnostics(context.Background(), file) {
			if isAllowedInRun(d) || d.File() == nil || file.FileName() == own && d.Pos() >= length {
				continue
			}
			problem := problemOf(d, own)
			if slices.Contains(notFound, d.Code()) && len(d.MessageArgs()) > 0 {
				isQuoted := strings.ContainsAny(file.Text()[d.Pos():min(d.Pos()+1, d.End())], `"'`)
				problem[core.IfElse(isQuoted, "module", "name")] = d.MessageArgs()[0]
			}
			problems = append(problems, problem)
		}
	}
	return problems
}

// parseRun takes code that is all in braces as an object if it can be one, as a REPL does.
func parseRun(name, code string) *ast.SourceFile {
	if trimmed := strings.TrimSpace(code); strings.HasPrefix(trimmed, "{") && strings.HasSuffix(trimmed, "}") {
		if object := parse(name, "("+code+")"); len(object.Diagnostics()) == 0 {
			return object
		}
	}
	return parse(name, code)
}

func translate(root projectRoot, options record) record {
	files := runFiles{FS: osvfs.FS(), root: string(root), given: sources{}}
	folder := homeFolder
	if name := field[string](options, "name"); name != "" {
		if name = tspath.GetNormalizedAbsolutePath(name, homeFolder); files.FileExists(name) {
			folder = path.Dir(name)
		}
	}
	files.config = configAbove(files, folder)
	own := path.Join(folder, runName)
	file := parseRun(own, field[string](options, "code"))
	now := summarize(file)
	text := file.Text()
	if len(file.Diagnostics()) == 0 {
		text += exportsOf(now.keptImports)
	}
	answer := emitRun(files.with(sources{own: text}), own)
	if answer["problems"] != nil {
		return answer
	}
	if tools, wantsCheck := options["tools"].(string); wantsCheck {
		linked := readHistory(files).link(now.entry, own)
		linked[toolsFile] = nodeTypes + "declare const tools: {\n" + tools + "};\n"
		if problems := runProblems(files.with(linked), own, len(file.Text())); problems != nil {
			answer["failure"], answer["problems"] = "TypeError", problems
		}
	}
	maps.Copy(answer, remember(files, now.entry))
	return answer
}
