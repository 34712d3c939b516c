package main

import (
	"os"
	"path"
	"slices"
	"strings"
)

// A projectRoot is the folder at which the host shows the project. Nothing outside it can be read,
// so the checks here only put the refusal into words.
type projectRoot string

const leavesRoot = "It leaves the project's root."

func (r projectRoot) holds(name string) bool {
	return name == string(r) || strings.HasPrefix(name, string(r)+"/")
}

func (r projectRoot) join(name string) string { return path.Join(string(r), name) }

func isPath(specifier string) bool {
	first, _, _ := strings.Cut(specifier, "/")
	return first == "" || first == "." || first == ".."
}

// climbsOut tells whether a name, as it is written in a file in folder, leads out.
func (r projectRoot) climbsOut(folder, name string) bool {
	name = strings.ReplaceAll(name, `\`, "/")
	within := path.Join(".", strings.TrimPrefix(folder, string(r)), name)
	return path.IsAbs(name) || within == ".." || strings.HasPrefix(within, "../")
}

// linksOut tells whether a link on the way to name leads out. The host makes every target absolute.
func (r projectRoot) linksOut(name string) bool {
	const mostHops = 40
	for at, hops := name, 0; r.holds(at) && hops < mostHops; {
		if target, err := os.Readlink(at); err == nil {
			name = target + name[len(at):]
			at, hops = name, hops+1
		} else {
			at = path.Dir(at)
		}
	}
	return !r.holds(name)
}

// importLeaves tells whether an import that was not found may have failed for leading out.
func (r projectRoot) importLeaves(folder, specifier string) bool {
	places := []string{path.Join(folder, specifier)}
	if !isPath(specifier) {
		places = nil
		for at := folder; r.holds(at); at = path.Dir(at) {
			places = append(places, path.Join(at, "node_modules", specifier))
		}
	}
	endings := []string{"", ".ts", ".tsx", ".d.ts", ".js", ".jsx", ".json", "/index.ts"}
	return slices.ContainsFunc(places, func(place string) bool {
		stem := strings.TrimSuffix(place, ".js")
		return slices.ContainsFunc(endings, func(end string) bool { return r.linksOut(stem + end) })
	})
}
