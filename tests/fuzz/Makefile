# Harnesses for the parsers and the vector code. From the repository's root, either of:
#   make -f tests/fuzz/Makefile [FUZZ_CXX=clang++-19] [FUZZ_SECONDS=600] [HARNESS...]
#   make -f tests/fuzz/Makefile CROSS=aarch64 [HARNESS...]
# The first runs the harnesses in libFuzzer under ASan and UBSan, and stores each corpus and any
# failing input under build/fuzz/. The second builds them for CROSS (aarch64 or x86_64), and runs
# them on seeded inputs under qemu-user; its target machine_code also tests the JIT's output.
PYTHON ?= .venv/bin/python
FUZZERS := lines numbers runs values vectors

ifdef CROSS
OUT := build/$(CROSS)
FUZZ_CXX ?= $(CROSS)-linux-gnu-g++
QEMU ?= $(firstword $(shell command -v qemu-$(CROSS)-static) qemu-$(CROSS))
AR := $(CROSS)-linux-gnu-ar
DRIVER := tests/fuzz/seeded
LINK_FLAGS := -static
RUN = $(QEMU) -cpu max $<
else
OUT := build/fuzz
FUZZ_CXX ?= clang++
FUZZ_SECONDS ?= 600
SANITIZER_FLAGS := -fsanitize=address,undefined -fno-sanitize-recover=all
INSTRUMENT_FLAGS := $(SANITIZER_FLAGS) -fsanitize=fuzzer-no-link
LINK_FLAGS := $(SANITIZER_FLAGS) -fsanitize=fuzzer
LIBRARIES = $(shell $(PYTHON) setup.py -q link_flags)
RUN = mkdir -p $(OUT)/corpus/$@ && \
	$< -max_total_time=$(FUZZ_SECONDS) -timeout=20 -artifact_prefix=$(OUT)/$@- $(OUT)/corpus/$@
endif

LANGUAGE_FLAGS = $(eval LANGUAGE_FLAGS := $(shell $(PYTHON) setup.py -q compile_flags))$(LANGUAGE_FLAGS)
ARCHITECTURE := $(or $(CROSS),$(shell uname -m))
CODEGEN_FLAGS := -O1 -g1 -ffp-contract=off -fsigned-char
CODEGEN_FLAGS += $(if $(filter x86_64,$(ARCHITECTURE)),-march=x86-64-v2)
CORE_DIRECTORIES := base value io $(addprefix formats/,text csv arrow hadoop) text text/* shuffle/*
CORE := $(basename $(wildcard $(patsubst %,csrc/%/*.cpp,$(CORE_DIRECTORIES))))
to_objects = $(patsubst %,$(OUT)/%.o,$(1))

.PHONY: all machine_code $(FUZZERS)
all: $(FUZZERS)

$(FUZZERS): %: $(OUT)/fuzz_%
	$(RUN)

$(FUZZERS:%=$(OUT)/fuzz_%): $(OUT)/fuzz_%: $(call to_objects,tests/fuzz/% $(DRIVER)) $(OUT)/core.a
	@$(FUZZ_CXX) $(LINK_FLAGS) $^ $(LIBRARIES) -o $@

machine_code: $(OUT)/run_machine_code
	$(PYTHON) -m tests.compiler.jit.cross_architecture $(CROSS) $(RUN)

# The builtins register themselves, so no archive may drop them. Their speed is not under test.
# PCRE2 is not available for the other architecture.
VM_SOURCES := $(filter-out %/regex.cpp,$(wildcard csrc/vm/*.cpp csrc/vm/*/*.cpp))
VM_OBJECTS := $(call to_objects,$(basename $(VM_SOURCES)))
$(VM_OBJECTS): CODEGEN_FLAGS += -O0 -g0
$(OUT)/run_machine_code: $(call to_objects,tests/fuzz/machine_code) $(VM_OBJECTS) $(OUT)/core.a
	@$(FUZZ_CXX) $(LINK_FLAGS) $^ -o $@

# From an archive, the linker takes only the objects that a harness references.
$(OUT)/core.a: $(call to_objects,$(CORE))
	@rm -f $@ && $(AR) rcs $@ $^

# Third-party libraries are not under test, so they are not instrumented.
$(call to_objects,csrc/io/simdjson_library csrc/io/utf8 csrc/shuffle/map/hash): INSTRUMENT_FLAGS :=

$(OUT)/%.o: %.cpp
	@mkdir -p $(@D)
	@$(FUZZ_CXX) $(LANGUAGE_FLAGS) $(CODEGEN_FLAGS) $(INSTRUMENT_FLAGS) -MMD -MP -c $< -o $@

-include $(wildcard $(OUT)/*/*/*.d $(OUT)/*/*/*/*.d)
