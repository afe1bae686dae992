#pragma once

#include <string_view>

namespace memplan {

/// A log, and its failures as `describeFacts` prints them: a line each.
struct SampleLog {
  std::string_view text;
  std::string_view facts;
};

// Between them, these have every wording of the table.
// clang-format off
inline constexpr SampleLog kSampleLogs[] = {
  // PyTorch
  {"RuntimeError: CUDA out of memory. Tried to allocate 2.00 GiB (GPU 1; 16.00 GiB total capacity; 8.00 GiB already allocated; 512.00 MiB free; 6.00 GiB cached)",
   "PyTorch device: request=2048M total=16384M free=512M allocated=8192M unallocated=6144M device=1"},
  {"CUDA out of memory. Tried to allocate 20.00 MiB (GPU 0; 8.00 GiB total capacity; 3.00 GiB already allocated; 0 bytes free; 4.00 GiB allowed; 3.50 GiB reserved in total by PyTorch)",
   "PyTorch device: request=20M total=8192M free=0 limit=4096M allocated=3072M reserved=3584M device=0"},
  {"Traceback (most recent call last):\n  File \"t.py\", line 3, in main\n    loss.backward()\n  File \"_tensor.py\", line 9, in backward\n  File \"m.py\", line 2, in forward\n"
   "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 1.50 GiB. GPU 2 has a total capacty of 24.00 GiB of which 1.00 GiB is free. Process 71 has 2.00 GiB memory in use. "
   "Including non-PyTorch memory, this process has 20.00 GiB memory in use. Process 72 has 1.00 GiB memory in use. 22.00 GiB allowed; Of the allocated memory 18.00 GiB is allocated by PyTorch, "
   "with 1.00 GiB allocated in private pools (e.g., CUDA Graphs), and 256.00 MiB is reserved by PyTorch but unallocated.",
   "PyTorch device training: request=1536M total=24576M free=1024M limit=22528M allocated=18432M unallocated=256M this_process=20480M device=2 process=2048M process=1024M"},
  {"CUDA out of memory. Tried to allocate more than 1EB memory.", "PyTorch device Overflow:"},
  {"RuntimeError: Storage size calculation overflowed with sizes=[1, 9]", "PyTorch Overflow:"},
  {"torch.OutOfMemoryError: CUDA out of memory. Allocation was preemptively rejected because it would exceed per_process_memory_fraction limit.", "PyTorch device FractionLimit:"},
  {"[W CUDACachingAllocator.cpp:3934] memory allocation failed with OOM on device 3 while trying to allocate 536870912 bytes (free: 0, total: 8585216000).", "PyTorch device survived: request=512M device=3"},
  {"torch.cuda.OutOfMemoryError: Allocation on device 0 would exceed allowed memory. (out of memory)\nCurrently allocated     : 3.00 GiB\nRequested               : 6.00 GiB\nDevice limit            : 8.00 GiB\n"
   "Free (according to CUDA): 31.00 MiB\nPyTorch limit (set by user-supplied memory fraction)\n                        : 7.00 GiB",
   "PyTorch device: request=6144M total=8192M free=31M limit=7168M allocated=3072M device=0"},
  {"torch.OutOfMemoryError: Allocation on device", "PyTorch device:"},
  {"RuntimeError: [enforce fail at alloc_cpu.cpp:114] data. DefaultCPUAllocator: not enough memory: you tried to allocate 8589934592 bytes.", "PyTorch host: request=8192M"},
  {"RuntimeError: DefaultCPUAllocator: can't allocate memory", "PyTorch host:"},
  {"RuntimeError: Unable to find a valid cuDNN algorithm to run convolution", "PyTorch device Workspace suspected:"},
  {"ERROR: Unexpected bus error encountered in worker. This might be caused by insufficient shared memory (shm).", "PyTorch host SharedMemory:"},
  {"RuntimeError: unable to write to file </torch_18_4>", "PyTorch host SharedMemory:"},
  {"RuntimeError: DataLoader worker (pid 7) is killed by signal: Killed.", "PyTorch host suspected:"},
  {"  File \"nn/modules/module.py\", line 930, in _apply\n    param_applied = fn(param)\nRuntimeError: CUDA error: out of memory", "device loading:"},
  {"  File \"modeling_utils.py\", line 4, in from_pretrained\n  File \"modeling_utils.py\", line 8, in _load_state_dict_into_meta_model\n  File \"modeling.py\", line 3, in set_module_tensor_to_device\n"
   "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 96.00 MiB.", "PyTorch device loading: request=96M"},
  {"    return torch.cuda.cudart().cudaMemGetInfo(device)\nRuntimeError: CUDA error: out of memory", "device Context:"},
  {"    return data.pin_memory(device)\nRuntimeError: CUDA error: out of memory", "host PinnedMemory:"},
  {"|  PyTorch CUDA memory summary, device ID 1  |\n| CUDA OOMs: 2 | cudaMalloc retries: 0 |\n| Allocated memory | 1000 MiB | 2000 MiB | 0 B |\n| GPU reserved memory | 9000 MiB | 9000 MiB |\n| Non-releasable memory | 40 MiB | 700 MiB |",
   "summary: allocated=2000M reserved=9000M unallocated=40M device=1 earlier_failures=2"},

  // ONNX Runtime
  {"[E:onnxruntime:, sequential_executor.cc:514 ExecuteKernel] Non-zero status code returned while running Conv node. Name:'/stem/Conv' Status Message: bfc_arena.cc:376 Failed to allocate memory for requested buffer of size 201326592\n"
   "[E:onnxruntime:, sequential_executor.cc:514 ExecuteKernel] Non-zero status code returned while running Gemm node. Name:'/fc/Gemm' Status Message: CUBLAS failure 3: CUBLAS_STATUS_ALLOC_FAILED ; GPU=1 ; hostname=h ; expr=cublasCreate(&handle);",
   "ONNX Runtime running /stem/Conv: request=192M\nONNX Runtime device running LibraryHandle /fc/Gemm: device=1"},
  {"Non-zero status code returned while running Reshape node. Name:'r' Status Message: the shapes differ\n[E:onnxruntime:] Exception during initialization: Available memory of 1048576 is smaller than requested bytes of 94371840",
   "ONNX Runtime loading ArenaLimit: request=90M available=1M"},
  {"Non-zero status code returned while running If node. Name:'outer' Status Message: Non-zero status code returned while running ReorderOutput node. Name:'inner' Status Message: Failed to allocate memory for requested buffer of size 1639936",
   "ONNX Runtime host running inner: request=1639936"},
  {"Non-zero status code returned while running Add node. Name:'' Status Message: Failed to allocate memory for requested buffer of size 4570000000123456768", "ONNX Runtime running: request=4570000000123456768"},
  {"while running ReduceSum node. Failed to allocate memory for requested buffer of size 1048576", "ONNX Runtime running: request=1M"},
  {"while running Conv node. Name:'c' Status Message: SafeIntOnOverflow() Integer overflow", "ONNX Runtime running Overflow c:"},
  {"OnnxRuntimeException: [ErrorCode:Fail] CUDA failure 2: out of memory ; GPU=0 ; hostname=h ; expr=cudaSetDevice(info_.device_id);\n   at Microsoft.ML.OnnxRuntime.InferenceSession.Init(String modelPath)",
   "ONNX Runtime device loading Context: device=0"},
  {"[E:onnxruntime:Default, cuda_call.cc:118 CudaCall] CUDNN failure 2: CUDNN_STATUS_ALLOC_FAILED ; GPU=0 ; expr=cudnnFindConvolutionForwardAlgorithmEx(handle);\n"
   "[E:onnxruntime:] while running Conv node. Name:'c1' Status Message: CUDNN failure 2: CUDNN_STATUS_ALLOC_FAILED ; GPU=0 ; expr=cudnnFindConvolutionForwardAlgorithmEx(handle);",
   "ONNX Runtime device running Workspace c1: device=0"},
  {"CUDA failure 2: out of memory ; GPU=0 ; expr=cudaMallocHost((void**)&p, size);", "ONNX Runtime host PinnedMemory: device=0"},
  {"while running Conv node. Name:'/dec/Conv' Status Message: Exception(2) tid(1a2b) 8007000E Not enough memory resources are available to complete this operation.", "ONNX Runtime running /dec/Conv:"},
  {"| encoder | 1 | UNAVAILABLE: Internal: onnx runtime error 1: CUDA failure 2: out of memory |", "ONNX Runtime device loading:"},
  {"[E:onnxruntime:Default] Error Code 1: Cuda Runtime (out of memory)\n[E:onnxruntime:Default] Skipping tactic 0x00 due to exception", "TensorRT device building Tactic survived:"},

  // TensorRT
  {"[defaultAllocator.cpp::allocate::31] Error Code 1: Cuda Runtime (out of memory)\n[engine.cpp::readEngineFromArchive::1091] Error Code 2: OutOfMemory (Requested size was 5242880 bytes.)", "TensorRT device loading: request=5M"},
  {"Requested amount of GPU memory (2147483648 bytes) could not be allocated.\n[executionContext.cpp::ExecutionContext::470] Error Code 2: OutOfMemory (no further information)", "TensorRT device running: request=2048M"},
  {"createInferRuntime: CUDA initialization failure with error: 2. Please check your CUDA installation", "TensorRT device Context:"},
  {"Tactic Device request: 4229MB Available: 2658MB. Device memory is insufficient to use tactic.\nSkipping tactic 3 due to insufficient memory on requested size of 4229 detected for tactic 0x04.\n"
   "[globWriter.cpp::makeResizableGpuMemory::4] Error Code 2: OutOfMemory (Requested size was 1048576 bytes.)",
   "TensorRT device building: request=1M\nTensorRT device building Tactic survived: request=4229M available=2658M"},
  {"[virtualMemoryBuffer.cpp::resizePhysical::1] Error Code 2: OutOfMemory (no further information)\nSkipping tactic 2 due to oom error on requested size", "TensorRT device building Tactic survived:"},
  {"Error Code 2: OutOfMemory (Requested size was 1048576 bytes.)\nEngine generation completed in 9 seconds.", "TensorRT device building Tactic survived: request=1M"},
  {"Skipping tactic 0x00 due to exception autotuning: User allocator error allocating 1073741824-byte buffer\nError Code 10: Internal Error (Could not find any implementation for node Conv_4.)",
   "TensorRT device building EveryTactic Conv_4: request=1024M\nTensorRT device building Tactic survived: request=1024M"},
  {"Some tactics do not have sufficient workspace memory to run.", "TensorRT device building Tactic survived:"},
  {"Could not find any implementation for node Conv_4 due to insufficient workspace.", "TensorRT device building WorkspaceLimit Conv_4:"},
  {"Skipping tactic 0x01 due to exception no such kernel\nCould not find any implementation for node Conv_4.", ""},

  // vLLM
  {"ValueError: The model's max seq len (16384) is larger than the maximum number of tokens that can be stored in KV cache (7344).", "vLLM device loading KvCache: tokens_wanted=16384 tokens_that_fit=7344"},
  {"ValueError: To serve at least one request with the models's max seq len (131072), (24.00 GiB KV cache is needed, which is larger than the available KV cache memory (10.5 GiB). Based on the available memory, the estimated maximum model length is 57344. Try more.",
   "vLLM device loading KvCache: request=24576M available=10752M tokens_wanted=131072 tokens_that_fit=57344"},
  {"ValueError: No available memory for the cache blocks.", "vLLM device loading KvCache:"},
  {"ValueError: Free memory on device cuda:0 (1.5/32.0 GiB) on startup is less than desired GPU memory utilization (0.9, 28.8 GiB).", "vLLM device loading StartupShare: total=32768M free=1536M"},
  {"RuntimeError: CUDA out of memory occurred when warming up sampler with 1024 dummy requests.", "vLLM device running:"},
  {"  File \"/env/vllm/v1/worker/gpu_model_runner.py\", line 9, in _allocate_kv_cache_tensors\ntorch.OutOfMemoryError: CUDA out of memory. Tried to allocate 1.00 GiB.", "PyTorch device loading KvCache in vLLM: request=1024M"},

  // llama.cpp
  {"allocating 7734.13 MiB on device 1: cudaMalloc failed: out of memory\nggml_gallocr_reserve_n: failed to allocate CUDA1 buffer of size 8109821952\ngraph_reserve: failed to allocate compute buffers\ninit: failed to allocate compute pp buffers",
   "llama.cpp device ComputeBuffer: request=8109821952 device=1"},
  {"allocating 512.00 MiB on device 0: cudaMalloc failed: out of memory\ngraph_reserve: failed to allocate compute buffers\ncompute buffer allocation failed, retrying without pipeline parallelism",
   "llama.cpp device ComputeBuffer survived: request=512M device=0"},
  {"ggml_vulkan: Device memory allocation of size 1073741824 failed.\nggml_vulkan: vk::Device::allocateMemory: ErrorOutOfDeviceMemory\nllama_model_load: error loading model: unable to allocate Vulkan0 buffer", "llama.cpp device loading: request=1024M"},
  {"ggml_backend_metal_buffer_type_alloc_buffer: error: failed to allocate buffer, size = 16384.00 MiB\nllama_kv_cache_init: failed to allocate buffer for kv cache", "llama.cpp device loading KvCache: request=16384M"},
  {"error: Insufficient Memory (00000008:kIOGPUCommandBufferCallbackErrorOutOfMemory)", "llama.cpp device:"},
  {"CUDA error: out of memory\n  current device: 2, in function ggml_cuda_pool_alloc", "llama.cpp device: device=2"},
  {"ggml_cuda_host_malloc: failed to allocate 100.00 MiB of pinned memory: out of memory", "llama.cpp host PinnedMemory survived: request=100M"},
  {"ggml_aligned_malloc: insufficient memory (attempted to allocate 2048.00 MB)\nggml_backend_cpu_buffer_type_alloc_buffer: failed to allocate buffer of size 2147483648\nalloc_tensor_range: failed to allocate CPU buffer of size 2147483648\nunable to allocate CPU buffer",
   "llama.cpp host loading: request=2048M"},

  // XLA
  {"Allocator (GPU_0_bfc) ran out of memory trying to allocate 2.00GiB (rounded to 2147483648)\nOOM when allocating tensor with shape[8] on /job:localhost/device:GPU:0 by allocator GPU_0_bfc", "XLA device: request=2048M device=0"},
  {"Allocator (GPU_0_bfc) ran out of memory trying to allocate 1.00GiB with freed_by_count=0. The caller indicates that this is not a failure", "XLA device survived: request=1024M"},
  {"Allocator (mklcpu) ran out of memory trying to allocate 1.00GiB\nOOM when allocating tensor with shape[8] by allocator mklcpu", "XLA host: request=1024M"},
  {"XlaRuntimeError: RESOURCE_EXHAUSTED: Out of memory while trying to allocate 6291456 bytes.", "XLA device: request=6M"},
  {"XlaRuntimeError: RESOURCE_EXHAUSTED: Out of memory allocating 1073741824 bytes.", "XLA host: request=1024M"},
  {"RESOURCE_EXHAUSTED: Failed to allocate request for 64.00MiB (67108864B) on device ordinal 1", "XLA device: request=64M device=1"},
  {"RESOURCE_EXHAUSTED: XLA:TPU compile permanent error. Ran out of memory in memory space hbm.", "XLA device:"},
  {"failed to allocate 4.00G (4294967296 bytes) from device: CUDA_ERROR_OUT_OF_MEMORY: out of memory", "XLA device survived: request=4096M"},

  // The system
  {"python invoked oom-killer: gfp_mask=0x100cca\nOut of memory: Killed process 41 (python) total-vm:9000000kB, anon-rss:8388608kB, file-rss:0kB", "the system host: this_process=8192M"},
  {"Memory cgroup out of memory: Killed process 41 (python)", "the system host ContainerLimit:"},
  {"slurmstepd: error: Detected 1 oom_kill event in StepId=7.batch.", "the system host ContainerLimit:"},
  {"    Last State:     Terminated\n      Reason:       OOMKilled\n      Exit Code:    137", "the system host ContainerLimit:\nthe system host suspected:"},
  {"job.service: A process of this unit has been killed by the OOM killer.", "the system host:"},
  {"./run.sh: line 5:  4100 Killed                  python train.py", "the system host suspected:"},
  {"  traceback : Signal 9 (SIGKILL) received by PID 4100", "the system host suspected:"},

  // Any program
  {"thrust::system::detail::bad_alloc: std::bad_alloc: cudaErrorMemoryAllocation: out of memory", "device:"},
  {"cupy.cuda.memory.OutOfMemoryError: Out of memory allocating 1,073,741,824 bytes (allocated so far: 0 bytes).", "device: request=1024M"},
  {"RuntimeError: CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`", "device LibraryHandle:"},
  {"RuntimeError: cuDNN error: CUDNN_STATUS_NOT_INITIALIZED", "device LibraryHandle suspected:"},
  {"RuntimeError: NVML_SUCCESS == r INTERNAL ASSERT FAILED at \"CUDACachingAllocator.cpp\":995", "device suspected:"},
  {"terminate called after throwing an instance of 'std::bad_alloc'", "host:"},
  {"numpy._ArrayMemoryError: Unable to allocate 74.5 GiB for an array with shape (100000, 100000)", "host: request=76288M"},
  {"Error: model requires more system memory (12.0 GiB) than is available (7.5 GiB)", "host loading: request=12288M available=7680M"},
  {"newlib: failed to allocate 3.00 GiB for the pool", "Unrecognised: request=3072M"},
  {"newlib: failed to allocate GPU memory", "Unrecognised:"},
  {"System.OutOfMemoryException was thrown", "Unrecognised:"},
  {"CUDA error 2 at ggml-cuda.cu:6301: out of memory", "Unrecognised:"},

  // No failure
  {"Graph capture takes extra memory. If you are running out of memory, lower the utilization.", ""},
  {"If you see \"RuntimeError: CUDA out of memory\", lower the batch size.", ""},
  {"0 errors, and no out of memory events. Tokens out of memory are fetched from disk.", ""},
  {"Tip: an out of memory error usually means that the batch is too large.", ""},
  {"policy: on_failure=restart when out of memory, and then resume", ""},
  {"If you need help, ask.\nRuntimeError: CUDA error: out of memory", "device:"},
};

/// The lines of these are part of what they say, so they cannot be wrapped.
inline constexpr SampleLog kUnwrappableSampleLogs[] = {
  {"epoch 3\nKilled", "the system host suspected:"},
  {"Killed the old server.\nkilled", ""},
  {"| m | 1 | Failed to allocate memory for reques |\n|   |   | ted buffer of size 94371840          |", "ONNX Runtime: request=90M"},
  {"MemoryError", "host:"},
  {"CUDA out of memory.", "PyTorch device:"},
  {"Allocation on device", "PyTorch device:"},
};
// clang-format on

}  // namespace memplan
