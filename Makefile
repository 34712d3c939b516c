# Every target does its own set-up, given cc, make and Python 3.10 or later. See docs/building.md.

PYTHON ?= python3
PACKS ?= js python
PRECOMPILED ?= js python
PREFIX ?= $(if $(filter 0,$(shell id -u)),/usr/local,$(HOME)/.local)
BUILD ?= build
DIST ?= dist
NPM_PACKS ?= shell typescript
CLANG ?= $(lastword $(sort $(wildcard /usr/bin/clang-[0-9]*)) $(shell command -v clang))
FUZZ_TARGETS ?= $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ_SECONDS ?= 600

# scipy takes too long to build for CI, and has targets of its own.
ALL_PACKS = $(filter-out scipy,$(shell $(PYTHON) guests/build.py list))
WHEEL_PACKS = js python
RELEASED_PRECOMPILED = js python science
# These have a licence or a size that not every user wants, so each has wheels of its own.
SEPARATE_PACKS = $(filter-out $(WHEEL_PACKS),$(ALL_PACKS))

OUT := $(abspath $(BUILD))
DEV := $(OUT)/env/dev/bin
GUESTS := $(OUT)/share/ortet/guests
WITH_TOOLS := MAKEFLAGS= PATH="$(DEV):$$PATH"
WITH_PACKAGE := $(WITH_TOOLS) PYTHONPATH="$(OUT)/python" ORTET_BUILD="$(OUT)"
space := $() $()
cmake_list = $(subst $(space),;,$(strip $(1)))

# Configures folder $(1) with options $(2), unless it has them already, and builds it or its $(3).
define cmake_build
	@options="-DORTET_BUILD_GUESTS=OFF -UORTET_PACKS \
	  -DPython_EXECUTABLE=$$(readlink $(OUT)/env/dev)/bin/python \
	  -DCMAKE_MAKE_PROGRAM=$(DEV)/ninja $(2) $(CMAKE_FLAGS)"; \
	if [ "$$options" != "$$(cat $(1)/options 2>/dev/null)" ]; then \
	  $(DEV)/cmake -S . -B $(1) -G Ninja --log-level=WARNING $$options && \
	  echo "$$options" > $(1)/options; \
	fi
	@MAKEFLAGS= $(DEV)/cmake --build $(1) $(if $(3),--target $(3))
endef

# The guests build while the tools install and the library compiles.
MAKEFLAGS += --no-print-directory $(if $(filter 0,$(MAKELEVEL)),-j2)
ifneq ($(word 2,$(MAKECMDGOALS)),)
.NOTPARALLEL: # Two goals would share one build folder.
endif

.PHONY: all native packs demo core-build test-build test test-all test-release test-wasmtime test-trained test-packs test-packaging test-extras test-browser scipy test-scipy wheel-scipy interface conformance upstream upstream-shell upstream-npm sanitize tsan valgrind soak fuzz coverage check-guests record-guests bench chart wheel npm npm-tarballs wheel-aarch64 test-aarch64 macos install lint clean

all: native packs
	@$(OUT)/bin/ortet guests prepare $(addprefix $(GUESTS)/,$(PACKS))

env-%:
	@$(PYTHON) tools/toolenv.py $* $(OUT)/env/$*

# Once a folder has been built with its tests, it keeps them.
native: env-dev
	$(call cmake_build,$(OUT),$(if $(TESTS)$(wildcard $(OUT)/CTestTestfile.cmake),-DORTET_TESTS=ON))

# Training runs the guests, so it waits for the library.
packs: $(if $(TRAIN),native)
	@$(PYTHON) guests/build.py build $(PACKS) --out $(GUESTS) --precompile $(PRECOMPILED) \
	  $(if $(TRAIN),--train $(OUT))

demo: all
	@$(WITH_PACKAGE) $(DEV)/python examples/demo.py

core-build:
	@$(MAKE) all TESTS=1 PACKS="js python"

test-build:
	@$(MAKE) all TESTS=1 PACKS="$(ALL_PACKS)"

CTEST = $(DEV)/ctest --test-dir $(OUT) --output-on-failure --no-tests=error -j2
PYTEST = $(WITH_PACKAGE) $(DEV)/python -m pytest -n 2 --dist worksteal

# The three tiers; see docs/testing.md. Their parts share one build folder, so they run in turn.
test: core-build
	$(CTEST) -LE full
	$(PYTEST) -m "not full and not packaging and not browser" $(PYTEST_FLAGS)

test-all: test
	$(MAKE) test-packs
	$(MAKE) test-extras
	$(MAKE) test-browser
	$(MAKE) test-packaging
	$(MAKE) macos

test-release:
	$(MAKE) test-wasmtime
	$(MAKE) test-trained
	$(MAKE) upstream
	$(MAKE) upstream-shell
	$(MAKE) upstream-npm
	$(MAKE) test-scipy
	$(MAKE) test-aarch64
	$(MAKE) soak
	$(MAKE) coverage
	$(MAKE) fuzz

test-wasmtime:
	ORTET_ENGINE=wasmtime $(MAKE) test test-packs

test-trained:
	$(MAKE) test test-packs TRAIN=1 PRECOMPILED="$(RELEASED_PRECOMPILED)"

# The C and Python tests that `make test` leaves out.
test-packs: test-build
	$(CTEST) -L full
	$(PYTEST) -m "full and not packaging and not browser" $(PYTEST_FLAGS)

# The wheel and the installs from source, each of which compiles the project anew.
test-packaging: env-extras
	@$(MAKE) wheel TRAIN= PRECOMPILED="$(WHEEL_PACKS)"
	@$(MAKE) npm-tarballs
	@$(MAKE) demo
	$(WITH_PACKAGE) $(DEV)/python -m pytest -n 2 -m packaging $(PYTEST_FLAGS)

# The MCP server and the adapters, with the real packages. deepagents needs Python 3.11 or later.
test-extras: test-build env-extras env-e2b
	$(WITH_PACKAGE) $(OUT)/env/extras/bin/python -m pytest -n 2 --dist loadfile tests/extras $(PYTEST_FLAGS)

test-browser: all
	$(WITH_PACKAGE) $(DEV)/python -m pytest -m browser $(PYTEST_FLAGS)

# Records changes to the public interface; see docs/compatibility.md.
interface: all env-extras
	cd tests/python && $(WITH_PACKAGE) $(DEV)/python -m interface c python cli
	cd tests/python && $(WITH_PACKAGE) $(OUT)/env/extras/bin/python -m interface adapters mcp

conformance: native
	@test -n "$(GUEST)" || { echo "usage: make conformance GUEST=folder"; exit 2; }
	$(WITH_PACKAGE) $(DEV)/python -m pytest tests/python/guests/test_conformance.py --guest="$(GUEST)"

# numpy's, pandas' and CPython's own tests, inside the science guest.
upstream:
	@$(MAKE) all PACKS=science
	$(WITH_PACKAGE) $(DEV)/python tests/upstream/run.py $(or $(UPSTREAM_FLAGS),--all)

upstream-npm:
	@$(MAKE) all PACKS="js shell"
	$(WITH_PACKAGE) $(DEV)/python -m pytest tests/upstream/npm $(PYTEST_FLAGS)

# The suites of bash, jq, sed, grep, gawk and coreutils, inside the shell guest.
upstream-shell:
	@$(MAKE) all PACKS=shell
	$(WITH_PACKAGE) $(DEV)/python tests/upstream/shell_suites.py $(foreach s,$(SUITES),'$(s)')

# In a folder of its own, since beside the science pack it would take that one's place in the tests.
scipy:
	@$(MAKE) all PACKS=science
	@$(PYTHON) guests/build.py build scipy --out $(OUT)/release \
	  $(if $(filter science,$(PRECOMPILED)),--precompile scipy) $(if $(TRAIN),--train $(OUT))
	@$(OUT)/bin/ortet guests prepare $(OUT)/release/scipy

test-scipy: scipy
	$(WITH_PACKAGE) $(DEV)/python -m pytest tests/release $(PYTEST_FLAGS)
	$(WITH_PACKAGE) $(DEV)/python tests/upstream/run.py --suites scipy sklearn statsmodels \
	  $(or $(UPSTREAM_FLAGS),--sample 1)

wheel-scipy: wheel
	@$(MAKE) scipy TRAIN=$(TRAIN) PRECOMPILED="$(PRECOMPILED)"
	$(PYTHON) tools/pack_wheel.py $(OUT)/bin/ortet dist/ortet-*.whl $(OUT)/release/scipy

# The C tests under ASan and UBSan.
sanitize: env-dev
	@$(MAKE) packs PACKS="$(sort $(PACKS) shell)"
	@mkdir -p $(OUT)/sanitize/share/ortet && ln -sfn $(GUESTS) $(OUT)/sanitize/share/ortet/guests
	$(call cmake_build,$(OUT)/sanitize,-DORTET_TESTS=ON -DORTET_PYTHON=OFF -DORTET_SANITIZE=ON)
	$(DEV)/ctest --test-dir $(OUT)/sanitize --output-on-failure --no-tests=error -j2

# The C tests that use threads, under TSan. With little optimisation they build in half the time.
tsan: env-dev packs
	@mkdir -p $(OUT)/tsan/share/ortet && ln -sfn $(GUESTS) $(OUT)/tsan/share/ortet/guests
	$(call cmake_build,$(OUT)/tsan,-DORTET_TESTS=ON -DORTET_PYTHON=OFF -DORTET_SANITIZE=thread \
	  -DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_FLAGS=-Og,threaded_tests)
	$(DEV)/ctest --test-dir $(OUT)/tsan -L threads --output-on-failure --no-tests=error -j2

# No byte that reaches a guest is undefined. The last run plants one, to show that it would be seen.
MEMCHECK = TEST_FILTER='*_is_defined' valgrind -q --error-exitcode=99 --smc-check=stack \
  --max-stackframe=1000000 --suppressions=tests/c/valgrind.supp
valgrind:
	@$(MAKE) all TESTS=1
	@TEST_FILTER='*_is_defined' $(OUT)/tests/c/test_wasi >/dev/null 2>&1 # fills the cache
	$(MEMCHECK) $(OUT)/tests/c/test_wasi
	$(MEMCHECK) $(OUT)/tests/c/test_engine
	$(MEMCHECK) $(OUT)/tests/c/test_engine stray >/dev/null 2>&1; test $$? = 99

soak:
	@$(MAKE) all TESTS=1
	$(OUT)/tests/c/test_soak $(or $(CYCLES),1000000)

# A guest's trap is a signal, which libFuzzer must leave to wasmtime. ASan reports any other.
fuzz: env-dev
	@test -n "$(CLANG)" || { echo "make fuzz needs clang; see docs/testing.md"; exit 2; }
	$(call cmake_build,$(OUT)/fuzz,-DCMAKE_C_COMPILER=$(CLANG) -DORTET_TESTS=ON -DORTET_PYTHON=OFF \
	  -DORTET_SANITIZE=ON -DORTET_FUZZ=ON,fuzzers)
	@for name in $(FUZZ_TARGETS); do mkdir -p $(OUT)/fuzz/corpus/$$name && \
	  $(OUT)/fuzz/tests/fuzz/fuzz_$$name -max_total_time=$(FUZZ_SECONDS) -max_len=16384 -timeout=60 \
	    -handle_segv=0 -handle_ill=0 -handle_fpe=0 -print_final_stats=1 \
	    -artifact_prefix=$(OUT)/fuzz/$$name- $(OUT)/fuzz/corpus/$$name || exit; done

# All that `make test` and `make test-packs` run, in a build of its own. What that build itself ran is not counted.
COUNTING = BUILD=$(OUT)/coverage CMAKE_FLAGS="$(CMAKE_FLAGS) -DORTET_COVERAGE=ON"
coverage: env-coverage
	@$(MAKE) test-build $(COUNTING)
	@find $(OUT)/coverage -name '*.gcda' -delete
	@$(MAKE) -o core-build -o test-build test test-packs $(COUNTING)
	@$(OUT)/env/coverage/bin/python tools/branch_coverage.py $(OUT)/coverage

check-guests: test-build
	@$(PYTHON) tools/guest_hashes.py $(OUT)

record-guests: test-build
	@$(PYTHON) tools/guest_hashes.py $(OUT) --record

bench: test-build
	@$(WITH_PACKAGE) $(DEV)/python bench/run.py $(BENCH_FLAGS)

chart: test-build
	@$(WITH_PACKAGE) $(DEV)/python bench/chart.py

wheel wheel-scipy: TRAIN = 1
wheel wheel-scipy: PRECOMPILED = $(RELEASED_PRECOMPILED)
wheel: FOLDER = $(OUT)/$(or $(ORTET_PLATFORM),manylinux)
wheel: native
	@rm -f $(DIST)/ortet[-_]*.whl
	platform=$$($(PYTHON) -B tools/toolchain.py $(FOLDER) $(ORTET_PLATFORM)) && \
	$(WITH_TOOLS) $(DEV)/python -m build --wheel --no-isolation --skip-dependency-check -o $(DIST) \
	  -Cbuild-dir=$(FOLDER) -Ccmake.define.CMAKE_TOOLCHAIN_FILE=$(FOLDER)/toolchain.cmake \
	  -Ccmake.define.ORTET_NODE=ON -Ccmake.define.ORTET_TESTS=OFF \
	  -Cwheel.tags=cp310-abi3-$$platform -Ccmake.define.ORTET_PACKS="$(call cmake_list,$(WHEEL_PACKS))" \
	  -Ccmake.define.ORTET_PRECOMPILED="$(call cmake_list,$(PRECOMPILED))" \
	  -Ccmake.define.ORTET_TRAINER="$(if $(TRAIN),$(OUT))"
	@for pack in $(SEPARATE_PACKS); do \
	  $(MAKE) packs PACKS=$$pack TRAIN=$(TRAIN) PRECOMPILED="$(PRECOMPILED)" || exit; done
	@for pack in $(SEPARATE_PACKS); do \
	  $(PYTHON) tools/pack_wheel.py $(OUT)/bin/ortet $(DIST)/ortet-*.whl $(GUESTS)/$$pack || exit; done

# npm's tarballs carry what wheels do, and the addon that was built beside those.
npm:
	@$(MAKE) wheel DIST=$(OUT)/wheels SEPARATE_PACKS="$(NPM_PACKS)" TRAIN=$(TRAIN) PRECOMPILED="$(PRECOMPILED)"
	@$(MAKE) npm-tarballs DIST=$(OUT)/wheels

npm-tarballs:
	@rm -f dist/ortet-*.tgz
	$(PYTHON) tools/pack_npm.py $(DIST) $(OUT)/manylinux/lib/ortet.node dist $(NPM_PACKS)

wheel-aarch64:
	@$(MAKE) wheel ORTET_PLATFORM=linux-aarch64 DIST=dist/aarch64 SEPARATE_PACKS= TRAIN= PRECOMPILED=

# Under qemu-user: the C tests on the wheel's own objects, and then the wheel itself.
test-aarch64: wheel-aarch64
	$(DEV)/cmake -B $(OUT)/linux-aarch64 -S . --log-level=WARNING -DORTET_TESTS=ON
	MAKEFLAGS= $(DEV)/cmake --build $(OUT)/linux-aarch64
	$(DEV)/python tests/aarch64/run.py $(OUT)/linux-aarch64 dist/aarch64/ortet-*.whl

# It is only compiled and linked. clang has warnings of its own, so they are not fatal.
macos: override CMAKE_FLAGS =
macos: env-dev
	@$(PYTHON) -B tools/toolchain.py $(OUT)/macos darwin-aarch64
	$(call cmake_build,$(OUT)/macos,-DCMAKE_TOOLCHAIN_FILE=$(OUT)/macos/toolchain.cmake \
	  -DORTET_PYTHON=OFF -DCMAKE_BUILD_TYPE=None,ortet)

install: all
	@rm $(OUT)/options
	@$(DEV)/cmake -B $(OUT) -S . --log-level=WARNING -DORTET_PACKS="$(call cmake_list,$(PACKS))"
	$(DEV)/cmake --install $(OUT) --prefix "$(PREFIX)"

lint: TESTS = 1
lint: env-lint env-extras env-node native
	@PATH="$(OUT)/env/lint/bin:$$PATH" $(OUT)/env/lint/bin/python tools/lint.py $(OUT) $(LINT_PATHS)

clean:
	rm -rf $(OUT) dist
