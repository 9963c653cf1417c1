// The type codes of the elements that key_codec.h describes, shared by the encoder and the decoder.
#pragma once

#include <cstdint>

namespace mrfast::key_codes {

enum Code : uint8_t {
  kEnd = 0x00,
  kStr = 0x01,
  kNone = 0x02,
  kMinusInfinity = 0x10,
  kZero = 0x1B,  // never written; the code of a number is kZero plus or minus its byte count
  kLargeNumber = 0x25,
  kInfinity = 0x26,
  kNan = 0x27,
  kBytes = 0x30,
  kDate = 0x31,
  kDateTime = 0x32,
  kZoned = 0x33,
  kTuple = 0x40,
  kList = 0x41,
  kNonStrPrefix = 0xFF,
};

}  // namespace mrfast::key_codes
