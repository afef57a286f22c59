// The arithmetic and the memory traffic that an operator's shapes imply.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "trace/operator_range.h"

namespace stepscope {

/// An operator's inputs as PyTorch prints them, each a list with an item for every input. Any may be empty.
struct OperandText {
  std::string_view sizes;    ///< [[96, 64], [], [[8, 2], [8, 3]]]
  std::string_view types;    ///< ["float", "Scalar", "TensorList"]
  std::string_view values;   ///< Of those that are no tensors: ["", "[1, 1]", "True"]
  std::string_view strides;  ///< Laid out as the sizes are.
};

struct Operand {
  std::vector<double> sizes;  ///< Empty for a scalar, and for a list of tensors.
  double elements = 0;        ///< Of the tensor, or of all in the list.
  double stored = 0;  ///< Fewer than `elements` for a view that repeats its memory, as expand() makes.
  ElementType type = ElementType::unknown;
  int width = 0;              ///< The bytes of an element; 0 if unknown.
  std::vector<double> value;  ///< A number, a list of them, or 1 for True.
};

std::vector<Operand> read_operands(const OperandText& text);

/// "bf16[96, 64] bf16[64, 128]".
std::string shapes_text(std::span<const Operand> operands);

/// All 0 for an operator whose work does not follow from its inputs' shapes, or that we do not know.
OperatorCost operator_cost(std::string_view name, std::span<const Operand> operands);

/// Of the operators that have a sequence number, whether this one is autograd's.
bool is_backward_node(std::string_view name);

}  // namespace stepscope
