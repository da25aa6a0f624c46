// Takes the name of VART's DPU runner, and has xir_interpreter.py compute what a DPU would.
// Like the real one, it pairs buffers with sorted tensors and copies them with VART's own routine.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <vart/runner.hpp>
#include <xir/graph/graph.hpp>

namespace py = pybind11;
using Tensors = std::vector<const xir::Tensor*>;
using Buffers = std::vector<vart::TensorBuffer*>;

namespace {
class DeviceBuffer : public vart::TensorBuffer {
 public:
  explicit DeviceBuffer(const xir::Tensor* tensor)
      : TensorBuffer(tensor), bytes(tensor->get_data_size(), '\0') {}
  std::pair<uint64_t, size_t> data(const std::vector<int>) override {
    return {reinterpret_cast<uint64_t>(bytes.data()), bytes.size()};
  }
  std::string bytes;
};

class StandIn : public vart::Runner {
 public:
  explicit StandIn(const xir::Subgraph* subgraph) : subgraph_(subgraph) {}
  Tensors get_input_tensors() override { return subgraph_->get_sorted_input_tensors(); }
  Tensors get_output_tensors() override { return subgraph_->get_sorted_output_tensors(); }
  int wait(int, int) override { return 0; }

  std::pair<uint32_t, int> execute_async(const Buffers& inputs, const Buffers& outputs) override {
    py::gil_scoped_acquire interpreter;
    py::dict given;
    size_t at = 0;
    for (auto tensor : get_input_tensors()) {
      DeviceBuffer buffer(tensor);
      vart::TensorBuffer::copy_tensor_buffer(inputs.at(at++), &buffer);
      given[py::str(tensor->get_name())] = py::bytes(buffer.bytes);
    }
    auto execute = py::module::import("kv260.xir_interpreter").attr("execute");
    py::dict results = execute(py::cast(subgraph_, py::return_value_policy::reference), given);
    at = 0;
    for (auto tensor : get_output_tensors()) {
      DeviceBuffer buffer(tensor);
      buffer.bytes = results[py::str(tensor->get_name())].cast<std::string>();
      vart::TensorBuffer::copy_tensor_buffer(&buffer, outputs.at(at++));
    }
    return {1, 0};
  }

 private:
  const xir::Subgraph* subgraph_;
};
}  // namespace

extern "C" vart::Runner* create_runner(const xir::Subgraph* subgraph) {
  return new StandIn(subgraph);
}

// The Python module cannot write an attribute of 64 bits.
extern "C" void set_fingerprint(PyObject* subgraph, uint64_t fingerprint) {
  py::handle(subgraph).cast<xir::Subgraph*>()->set_attr("dpu_fingerprint", fingerprint);
}
