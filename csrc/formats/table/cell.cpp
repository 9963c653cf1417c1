#include "formats/table/cell.h"

#include <string>

#include "base/error.h"
#include "io/utf8.h"
#include "value/decimal.h"
#include "value/host.h"
#include "value/text.h"
#include "value/utc_time.h"
#include "value/value_codec.h"

namespace mrfast {

Cell extended_to_cell(Value value, Arena& arena) {
  if (value.is(Tag::Decimal)) {
    char* start = arena.allocate(Decimal::kMaxChars);
    const char* end = Decimal::from_value(value).write_fixed_point(start);
    arena.trim_last(end);
    return {TypeId::Decimal, Value::make_str({start, end}, true)};
  }
  if (value.is(Tag::WideInt)) return {TypeId::Decimal, Value::make_str(value.text(), true)};
  if (is_zoned_or_duration(value.tag())) {
    return {value.is(Tag::Zoned) ? TypeId::Zoned : TypeId::Duration,
            Value::make_int(to_utc_microseconds(value))};
  }
  Buffer encoded_cell;
  Host::get_instance()->append_encoded(encoded_cell, value, Host::Encoding::Cell);
  const std::string_view bytes = arena.copy_string(encoded_cell.view());
  Value type_and_value;
  decode_value(bytes.data(), bytes.data() + bytes.size(), type_and_value, arena);
  return {static_cast<TypeId>(type_and_value.items()[0].as_int()), type_and_value.items()[1]};
}

void require_utf8(std::string_view text) {
  if (is_utf8(text)) return;
  const std::string subject = has_surrogate(text) ? "a str with a lone surrogate" : "a bytes value";
  throw RecordError(subject + " cannot be written as UTF-8: " + std::string(text.substr(0, 100)));
}

}  // namespace mrfast
