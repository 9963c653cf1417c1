// The only file with vector intrinsics: SSSE3 on x86_64, NEON on aarch64. Loads are unaligned and
// read the full vector width, so they rely on kPadding.
#pragma once

#include <cstddef>
#include <cstdint>

#if defined(__x86_64__)
#include <tmmintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#else
#error "mrfast supports x86_64 and aarch64"
#endif

namespace mrfast::simd {

// A vector of 16 bytes. The match_* methods set each matching lane to 0xFF; to_bitmask() collects
// the top bit of each lane.
class Bytes16 {
 public:
#if defined(__x86_64__)
  using Register = __m128i;
  static Bytes16 load(const char* from) {
    return Bytes16(_mm_loadu_si128(reinterpret_cast<const Register*>(from)));
  }
  static Bytes16 broadcast(char byte) { return Bytes16(_mm_set1_epi8(byte)); }
  void store(char* to) const { _mm_storeu_si128(reinterpret_cast<Register*>(to), lanes_); }
  Bytes16 operator|(Bytes16 other) const { return Bytes16(_mm_or_si128(lanes_, other.lanes_)); }
  Bytes16 operator&(Bytes16 other) const { return Bytes16(_mm_and_si128(lanes_, other.lanes_)); }
  Bytes16 operator^(Bytes16 other) const { return Bytes16(_mm_xor_si128(lanes_, other.lanes_)); }
  Bytes16 match_equal(Bytes16 other) const { return Bytes16(_mm_cmpeq_epi8(lanes_, other.lanes_)); }
  Bytes16 match_non_ascii() const { return Bytes16(_mm_cmplt_epi8(lanes_, _mm_setzero_si128())); }
  Bytes16 match_range(char low, char high) const {
    const Register shifted = _mm_sub_epi8(lanes_, _mm_set1_epi8(low));
    const Register width = _mm_set1_epi8(static_cast<char>(high - low));
    return Bytes16(_mm_cmpeq_epi8(_mm_min_epu8(shifted, width), shifted));
  }
  Bytes16 extract_high_nibbles() const {
    return Bytes16(_mm_srli_epi16(lanes_, 4)) & broadcast(0xF);
  }
  // Selects lanes by the low nibbles of `indexes`; an index above 127 selects zero.
  Bytes16 shuffle_bytes(Bytes16 indexes) const {
    return Bytes16(_mm_shuffle_epi8(lanes_, indexes.lanes_));
  }
  // Returns the integer whose decimal digits (0 to 9) are the lanes, most significant first.
  uint64_t combine_digits() const {
    const Register twos = _mm_maddubs_epi16(lanes_, _mm_set1_epi16(0x010A));
    const Register fours = _mm_madd_epi16(twos, _mm_set1_epi32(0x00010064));
    const Register eights =
        _mm_madd_epi16(_mm_packs_epi32(fours, fours), _mm_set1_epi32(0x00012710));
    const auto halves = static_cast<uint64_t>(_mm_cvtsi128_si64(eights));
    return ((halves & 0xFFFFFFFF) * 100'000'000) + (halves >> 32);
  }
  uint32_t to_bitmask() const { return _mm_movemask_epi8(lanes_); }
  static uint64_t to_bitmask(Bytes16 a, Bytes16 b, Bytes16 c, Bytes16 d) {
    return (a.to_bitmask() | b.to_bitmask() << 16) | uint64_t{c.to_bitmask() | d.to_bitmask() << 16}
                                                         << 32;
  }
#else
  using Register = uint8x16_t;
  static Bytes16 load(const char* from) {
    return Bytes16(vld1q_u8(reinterpret_cast<const uint8_t*>(from)));
  }
  static Bytes16 broadcast(char byte) { return Bytes16(vdupq_n_u8(byte)); }
  void store(char* to) const { vst1q_u8(reinterpret_cast<uint8_t*>(to), lanes_); }
  Bytes16 operator|(Bytes16 other) const { return Bytes16(vorrq_u8(lanes_, other.lanes_)); }
  Bytes16 operator&(Bytes16 other) const { return Bytes16(vandq_u8(lanes_, other.lanes_)); }
  Bytes16 operator^(Bytes16 other) const { return Bytes16(veorq_u8(lanes_, other.lanes_)); }
  Bytes16 match_equal(Bytes16 other) const { return Bytes16(vceqq_u8(lanes_, other.lanes_)); }
  Bytes16 match_non_ascii() const { return Bytes16(vcltzq_s8(vreinterpretq_s8_u8(lanes_))); }
  Bytes16 match_range(char low, char high) const {
    return Bytes16(vcleq_u8(vsubq_u8(lanes_, vdupq_n_u8(low)), vdupq_n_u8(high - low)));
  }
  Bytes16 extract_high_nibbles() const { return Bytes16(vshrq_n_u8(lanes_, 4)); }
  Bytes16 shuffle_bytes(Bytes16 indexes) const {
    return Bytes16(vqtbl1q_u8(lanes_, vandq_u8(indexes.lanes_, vdupq_n_u8(0x8F))));
  }
  uint64_t combine_digits() const {
    const uint16x8_t twos = vpaddlq_u8(vmulq_u8(lanes_, vreinterpretq_u8_u16(vdupq_n_u16(0x010A))));
    const uint32x4_t fours =
        vpaddlq_u16(vmulq_u16(twos, vreinterpretq_u16_u32(vdupq_n_u32(0x00010064))));
    const uint64x2_t eights =
        vpaddlq_u32(vmulq_u32(fours, vreinterpretq_u32_u64(vdupq_n_u64(0x0000000100002710))));
    return (vgetq_lane_u64(eights, 0) * 100'000'000) + vgetq_lane_u64(eights, 1);
  }
  uint32_t to_bitmask() const {
    Register sums = vpaddq_u8(weight_lanes(), weight_lanes());
    sums = vpaddq_u8(sums, sums);
    return vgetq_lane_u16(vreinterpretq_u16_u8(vpaddq_u8(sums, sums)), 0);
  }
  static uint64_t to_bitmask(Bytes16 a, Bytes16 b, Bytes16 c, Bytes16 d) {
    const Register sums = vpaddq_u8(vpaddq_u8(a.weight_lanes(), b.weight_lanes()),
                                    vpaddq_u8(c.weight_lanes(), d.weight_lanes()));
    return vgetq_lane_u64(vreinterpretq_u64_u8(vpaddq_u8(sums, sums)), 0);
  }
#endif
  Bytes16 match_equal(char byte) const { return match_equal(broadcast(byte)); }

 private:
  explicit Bytes16(Register lanes) : lanes_(lanes) {}
#if defined(__aarch64__)
  // NEON has no movemask: each lane whose top bit is set becomes a distinct bit, for pairwise
  // addition.
  Register weight_lanes() const {
    return vandq_u8(match_non_ascii().lanes_,
                    vreinterpretq_u8_u64(vdupq_n_u64(0x8040201008040201)));
  }
#endif
  Register lanes_;
};

// A block of 64 bytes, for scanning. match_bytes(predicate) sets bit i if byte i matches.
class Bytes64 {
 public:
  explicit Bytes64(const char* from)
      : a_(Bytes16::load(from)),
        b_(Bytes16::load(from + 16)),
        c_(Bytes16::load(from + 32)),
        d_(Bytes16::load(from + 48)) {}

  template <class Predicate>
  uint64_t match_bytes(Predicate predicate) const {
    return Bytes16::to_bitmask(predicate(a_), predicate(b_), predicate(c_), predicate(d_));
  }
  template <class Predicate>
  bool any_of(Predicate predicate) const {
    return (predicate(a_) | predicate(b_) | predicate(c_) | predicate(d_)).to_bitmask() != 0;
  }
  uint64_t match_equal(char byte) const {
    return match_bytes([byte](Bytes16 lanes) { return lanes.match_equal(byte); });
  }
  uint64_t match_non_ascii() const {
    return match_bytes([](Bytes16 lanes) { return lanes.match_non_ascii(); });
  }

 private:
  Bytes16 a_, b_, c_, d_;
};

// Returns the index of the lowest set bit of a nonzero `mask`; std::countr_zero would test for
// zero.
inline size_t find_first_bit(uint64_t mask) { return static_cast<uint32_t>(__builtin_ctzll(mask)); }

// Returns a mask of the low min(`count`, 64) bits.
inline uint64_t mask_low_bits(uint64_t count) { return count >= 64 ? ~0ULL : (1ULL << count) - 1; }

}  // namespace mrfast::simd
