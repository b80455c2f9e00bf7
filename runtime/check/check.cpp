#include "runtime/check/check.hpp"

#include <cmath>

#include "runtime/check/reference.hpp"
#include "runtime/cpu/elements.hpp"
#include "runtime/program/executable.hpp"
#include "sim/support/error.hpp"

namespace ringcast::runtime {
namespace {

// Inputs have unit variance. Where the exact gradient is zero, as with one key a query, rounding is
// measured against this.
constexpr double kLeastTypicalValue = 1e-3;

void require_inside(const Binding& binding, const WholeTensor& whole) {
  const Tensor& tensor = binding.tensor;
  const bool tokens_fit = std::all_of(binding.tokens.begin(), binding.tokens.end(), [&](Run run) {
    return run.first >= 0 && run.last() < whole.tokens && run.rows().end <= binding.rows;
  });
  if (!tokens_fit || tensor.batch != whole.batch || tensor.dim != whole.dim ||
      binding.first_head < 0 || binding.first_head + tensor.heads > whole.heads) {
    throw InputError("the tensor bound as {} is no part of the problem", name_of(binding.role));
  }
}

// The widths of the latent and of the rotary part, if the ranks bind them.
std::optional<Latent> bound_latent(const Listing& listing, const Shape& shape, const World& world) {
  std::array<double, 2> dims{};
  for (const Binding& binding : listing.bindings) {
    if (binding.role == Role::latent) dims[0] = binding.tensor.dim;
    if (binding.role == Role::rope) dims[1] = binding.tensor.dim;
  }
  world.take_most(dims);
  if (dims[0] == 0 || dims[1] == 0 || dims[1] >= shape.head_dim) return std::nullopt;
  return Latent{static_cast<int>(dims[0]), static_cast<int>(dims[1])};
}

// Calls `visit(element of the binding, element of the whole tensor)`, skipping padding.
template <class Visit>
void for_each_element(const Binding& binding, const WholeTensor& whole, Visit visit) {
  const Tensor& tensor = binding.tensor;
  for (const Run& run : binding.tokens) {
    for (Index line = 0; line < run.count * tensor.batch; ++line) {
      const Index own = (run.row * tensor.batch + line) * tensor.pitch;
      const Index other = whole.index(run.first + line / tensor.batch * run.stride,
                                      static_cast<int>(line % tensor.batch), binding.first_head);
      for (Index i = 0; i < tensor.width(); ++i) visit(own + i, other + i);
    }
  }
}

void write_input(Executable& executable, const Binding& binding, const WholeTensor& whole) {
  const Tensor& tensor = binding.tensor;
  std::vector<float> values(binding.rows * tensor.batch * tensor.pitch, NAN);
  for_each_element(binding, whole, [&](Index own, Index other) {
    values[own] = static_cast<float>(whole.values[other]);
  });
  std::vector<std::byte> bytes(values.size() * size_of(tensor.type));
  store_elements(values, tensor.type, bytes.data());
  executable.rig().device->write(executable.pointer(tensor.address), bytes);
}

void add_output(Executable& executable, const Binding& binding, WholeTensor& whole) {
  const Tensor& tensor = binding.tensor;
  std::vector<float> values(binding.rows * tensor.batch * tensor.pitch);
  std::vector<std::byte> bytes(values.size() * size_of(tensor.type));
  executable.rig().device->read(bytes, executable.pointer(tensor.address));
  load_elements(bytes.data(), tensor.type, values);
  for_each_element(binding, whole,
                   [&](Index own, Index other) { whole.values[other] += values[own]; });
}

OutputError compare(Role role, const WholeTensor& result, const WholeTensor& reference) {
  const Index rows = std::ssize(reference.values) / reference.dim;
  std::vector<double> wrong(rows);
  std::vector<double> norms(rows);
  double all_wrong = 0;
  double all_norms = 0;
  for (Index row = 0; row < rows; ++row) {
    for (Index i = row * reference.dim; i < (row + 1) * reference.dim; ++i) {
      wrong[row] += std::pow(result.values[i] - reference.values[i], 2);
      norms[row] += std::pow(reference.values[i], 2);
    }
    if (std::isnan(wrong[row])) wrong[row] = INFINITY;
    all_wrong += wrong[row];
    all_norms += norms[row];
  }
  const double typical = std::max(all_norms / static_cast<double>(rows),
                                  reference.dim * kLeastTypicalValue * kLeastTypicalValue);
  OutputError error{role, std::sqrt(all_wrong / static_cast<double>(rows) / typical), 0, 0};
  for (Index row = 0; row < rows; ++row) {
    const double relative = std::sqrt(wrong[row] / std::max(norms[row], typical));
    if (relative <= error.row) continue;
    error.row = relative;
    error.token = row / reference.batch / reference.heads;
  }
  return error;
}

}  // namespace

std::vector<OutputError> check(const Rig& rig, const Schedule& schedule, const Shape& shape) {
  const World& world = rig.world;
  require_checkable(schedule.mask().spec(), shape);
  world.watchdog().note("drawing the inputs", true);
  Listing listing;
  // With no budget, even a small block-sparse problem is gathered in several rounds.
  world.together([&] { listing = lower(schedule, world.rank(), Transfers::real, 0); });
  Problem reference(schedule.mask(), shape, bound_latent(listing, shape, world));
  Problem result = reference;
  world.together([&] {
    for (const Binding& binding : listing.bindings) require_inside(binding, result[binding.role]);
  });
  const bool has_gradients = world.most(listing.of(Pass::backward).empty() ? 0 : 1) > 0;

  Executable executable(rig, std::move(listing));
  const std::vector<Binding>& bindings = executable.listing().bindings;
  for (const Binding& binding : bindings) {
    if (is_input(binding.role)) write_input(executable, binding, result[binding.role]);
  }
  for (const Pass pass : {Pass::forward, Pass::backward}) {
    executable.run(pass);
    for (const Binding& binding : bindings) {
      if (is_input(binding.role) || (binding.role == Role::out) != (pass == Pass::forward))
        continue;
      add_output(executable, binding, result[binding.role]);
    }
  }

  world.barrier();
  world.watchdog().note("the fp64 reference", true);
  reference.solve(world.rank(), world.size());
  std::vector<OutputError> errors;
  for (const Role role : reference.outputs()) {
    if (role != Role::out && !has_gradients) break;
    world.add_up(reference[role].values);
    world.add_up(result[role].values);
    errors.push_back(compare(role, result[role], reference[role]));
  }
  return errors;
}

}  // namespace ringcast::runtime
