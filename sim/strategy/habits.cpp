#include "sim/strategy/habits.hpp"

#include "sim/support/settings.hpp"
#include "sim/support/text.hpp"

namespace ringcast {
namespace {

struct HabitField {
  std::string_view name;
  std::function<HabitChange(std::string_view)> read;
};

template <class Value, class Parser>
HabitField habit(std::string_view name, Value Habits::*field, Parser parse) {
  return {name, [=](std::string_view text) -> HabitChange {
            return [field, value = parse(text)](Habits& habits) { habits.*field = value; };
          }};
}

template <class Enum>
HabitField habit(std::string_view name, Enum Habits::*field) {
  return habit(name, field, parse_name<Enum>);
}

HabitField habit(std::string_view name, bool Habits::*field) {
  return habit(name, field, parse_flag);
}

HabitField habit(std::string_view name, int Habits::*field, int least, int most) {
  return habit(name, field, [=](std::string_view text) {
    const std::int64_t count = parse_count(text);
    if (count < least || count > most) throw InputError("must be from {} to {}", least, most);
    return static_cast<int>(count);
  });
}

HabitField habit(std::string_view name, Seconds Habits::*field) {
  return habit(name, field, [](std::string_view text) {
    const Seconds time = parse_time(text);
    if (time < Seconds{} || time > microseconds(1000)) throw InputError("must be from 0us to 1ms");
    return time;
  });
}

const std::vector<HabitField>& habit_fields() {
  static const std::vector<HabitField> kFields{
      habit("skips_needless", &Habits::skips_needless),
      habit("joins_kv", &Habits::joins_kv),
      habit("joins_gradients", &Habits::joins_gradients),
      habit("keeps_blocks", &Habits::keeps_blocks),
      habit("compute_streams", &Habits::compute_streams, 1, 2),
      habit("copies_halves", &Habits::copies_halves),
      habit("strips_padding", &Habits::strips_padding),
      habit("zeroes_outputs", &Habits::zeroes_outputs),
      habit("copy_kernels", &Habits::copy_kernels),
      habit("merges", &Habits::merges),
      habit("merge_launches", &Habits::merge_launches, 1, 100),
      habit("merge_kernel", &Habits::merge_kernel),
      habit("merge_temporaries", &Habits::merge_temporaries, 0, 100),
      habit("sums_in_fp32", &Habits::sums_in_fp32),
      habit("gradient_route", &Habits::gradient_route),
      habit("gradient_wire", &Habits::gradient_wire),
      habit("one_communicator", &Habits::one_communicator),
      habit("paired", &Habits::paired),
      habit("single_ring_is_outer", &Habits::single_ring_is_outer),
      habit("interleaves_windows", &Habits::interleaves_windows),
      habit("contiguous_per_document", &Habits::contiguous_per_document),
      habit("gathers_visible_keys", &Habits::gathers_visible_keys),
      habit("urgent_transfers", &Habits::urgent_transfers),
      habit("head_start", &Habits::head_start),
      habit("reserved_sms", &Habits::reserved_sms, 0, 32),
      habit("native_cast", &Habits::native_cast),
      habit("kernel_sums", &Habits::kernel_sums),
      habit("rotation", &Habits::rotation),
      habit("rejoins_kv", &Habits::rejoins_kv),
      habit("rebuilds_halves", &Habits::rebuilds_halves),
      habit("keeps_widened_part", &Habits::keeps_widened_part),
      habit("head_major", &Habits::head_major),
      habit("zigzags_whole_pack", &Habits::zigzags_whole_pack),
      habit("keeps_gathered", &Habits::keeps_gathered),
      habit("masks_gathered_keys", &Habits::masks_gathered_keys),
      habit("scatters_in_fp32", &Habits::scatters_in_fp32),
      habit("blocking_exchanges", &Habits::blocking_exchanges),
      habit("second_copy", &Habits::second_copy),
      habit("gathers_positions", &Habits::gathers_positions),
  };
  return kFields;
}

}  // namespace

HabitChange read_habit(const Setting& setting) {
  std::vector<std::string_view> names;
  for (const HabitField& field : habit_fields()) {
    if (field.name == setting.key) return setting.parse(field.read);
    names.push_back(field.name);
  }
  throw setting.error("unknown habit; the nearest is " +
                      std::string(nearest_name(setting.key, names)));
}

}  // namespace ringcast
