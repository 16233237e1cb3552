"""Fault injection for OpenCL devices, by preloading faults/opencl.c."""

import os
import pathlib
import subprocess

SOURCE_PATH = pathlib.Path(__file__).resolve().parents[1] / "faults" / "opencl.c"


class FaultyDevices:
    """Run the program with `env`, or with `gpu_env` to make PoCL's devices report that they are GPUs."""

    def __init__(self, directory):
        library, self.fault_path = directory / "opencl-faults.so", directory / "opencl-fault"
        subprocess.run(["cc", "-std=c2x", "-shared", "-fPIC", "-D_GNU_SOURCE", "-DCL_TARGET_OPENCL_VERSION=120",
                        "-o", library, SOURCE_PATH], check=True)
        self.env = {"LD_PRELOAD": str(library), "OPENCL_FAULT_FILE": str(self.fault_path),
                    "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"}
        self.gpu_env = {**self.env, "OPENCL_AS_GPU": "1"}

    def inject_fault(self, fault):
        self.fault_path.write_text(fault)

    def clear_faults(self):
        self.fault_path.write_text("")
