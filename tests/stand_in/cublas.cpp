// The stand-in for cuBLAS: only the calls whose results ONNX Runtime reads.

extern "C" {

int cublasGetMathMode(void* /*handle*/, int* mode) {
  *mode = 0;
  return 0;
}
const char* cublasGetStatusName(int /*status*/) { return "stand-in cuBLAS"; }
const char* cublasGetStatusString(int /*status*/) { return "stand-in cuBLAS"; }
}
