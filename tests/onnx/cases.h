// The cases that check_onnx.py runs in ONNX Runtime.
#pragma once

#include <tenon/tenon.h>

namespace tenon::test {

using Tensors = std::vector<Tensor>;
using Function = std::function<Tensors(const Tensors&)>;

/// Writes NAME.onnx, and NAME.safetensors with each run's inputs and Tenon's outputs. The first run has the
/// examples. If the export is refused, it writes the reason to NAME.refused instead.
void write_case(const std::string& name, const Function& function, const std::vector<Tensors>& runs,
                const onnx::SaveOptions& options);

/// Exports with a dynamic batch size from a batch of 2, and adds runs on new inputs at other sizes.
void write_dynamic_case(const std::string& name, const Function& function,
                        const std::function<Tensors(int64_t batch)>& inputs, onnx::SaveOptions options = {});

void write_model_cases(const std::string& resnet_folder);
void write_function_cases();

}  // namespace tenon::test
