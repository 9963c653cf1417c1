"""Optimizes an LLVM module and emits its object file. Only this module imports llvmlite."""

import os

from llvmlite import binding as llvm

# These are the extension module's baseline CPUs, so cached code runs on every host that can run
# mrfast.
_CPU_NAMES = {"x86_64": "x86-64-v2", "aarch64": "generic"}


def emit_object_file(module_text: str, architecture: str = os.uname().machine) -> bytes:
    if architecture == os.uname().machine:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
    else:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
    target = llvm.Target.from_triple(f"{architecture}-unknown-linux-gnu")
    machine = target.create_target_machine(
        cpu=_CPU_NAMES[architecture], opt=2, reloc="pic", codemodel="small"
    )
    module = llvm.parse_assembly(module_text)
    module.triple, module.data_layout = target.triple, str(machine.target_data)
    module.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    # Loops with guards are rarely vectorizable, and unrolling them only adds compilation time.
    options.loop_vectorization = options.slp_vectorization = False
    options.loop_unrolling = options.loop_interleaving = False
    pass_builder = llvm.create_pass_builder(machine, options)
    pass_builder.getModulePassManager().run(module, pass_builder)
    return bytes(machine.emit_object(module))
