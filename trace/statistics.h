// Robust summaries of a few values.
#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "trace/time.h"

namespace stepscope {

constexpr bool over_half(auto part, auto whole) { return 2 * part > whole; }
constexpr bool under_half(auto part, auto whole) { return 2 * part < whole; }

/// Interpolates between neighbours. `values` must not be empty. For numbers and Durations.
template <class T>
T quantile(std::vector<T> values, double q) {
  const double position = q * static_cast<double>(values.size() - 1);
  const auto index = static_cast<std::ptrdiff_t>(position);
  const auto low = values.begin() + index;
  std::nth_element(values.begin(), low, values.end());
  if (low + 1 == values.end()) return *low;
  const auto step =
      (*std::min_element(low + 1, values.end()) - *low) * (position - static_cast<double>(index));
  if constexpr (requires { step.count(); })
    return *low + T{static_cast<typename T::rep>(step.count())};
  else
    return *low + static_cast<T>(step);
}

// Nearly every folder needs these two, so they are compiled once.
extern template double quantile(std::vector<double>, double);
extern template Duration quantile(std::vector<Duration>, double);

template <class T>
T median(std::vector<T> values) {
  return quantile(std::move(values), 0.5);
}

/// The median distance from the median.
template <class T>
T median_deviation(std::vector<T> values) {
  const T middle = median(values);
  for (T& value : values) value = value > middle ? value - middle : middle - value;
  return median(std::move(values));
}

}  // namespace stepscope
