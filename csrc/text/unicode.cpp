#include "text/unicode.h"

#include "text/host.h"

namespace mrfast::unicode {

std::array<Character, utf8::kCodePointCount> Character::table;
constinit std::vector<Mappings> Character::mappings;

Character Character::load_from_host(char32_t code_point) {
  const TextHost::CharacterInfo info = TextHost::get_instance()->get_character_info(code_point);
  Character& character = table.at(code_point);
  character.bits_ = kCached | info.properties;
  if (info.mappings.empty()) return character;
  Mappings& new_mappings = mappings.emplace_back();
  for (size_t index = 0; index < new_mappings.size(); ++index) {
    new_mappings[index].size = info.mappings.at(index).copy(new_mappings[index].text.data(),
                                                            new_mappings[index].text.size());
  }
  character.bits_ += mappings.size() * kFirstMapped;
  return character;
}

}  // namespace mrfast::unicode
