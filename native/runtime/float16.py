"""The conversions that LLVM calls where a CPU has no instruction for them, as LLVM text.

They are usually in the C compiler's own library, which a process may lack or have in an older form.
"""

EXPORTS = ("__extendhfsf2", "__truncsfhf2", "__truncdfhf2")

TEXT = """
define float @__extendhfsf2(half %x) {
  %short = bitcast half %x to i16
  %bits = sext i16 %short to i32
  %magnitude = and i32 %bits, u0x7fff
  %moved = shl i32 %magnitude, 13
  %is.finite = icmp ult i32 %magnitude, u0x7c00
  %bias = select i1 %is.finite, i32 u0x38000000, i32 u0x70000000
  %normal = add i32 %moved, %bias
  %units = sitofp i32 %magnitude to float
  %scaled = fmul float %units, 0x3E70000000000000  ; 2^-24
  %subnormal = bitcast float %scaled to i32
  %is.normal = icmp uge i32 %magnitude, u0x400
  %positive = select i1 %is.normal, i32 %normal, i32 %subnormal
  %sign = and i32 %bits, u0x80000000
  %signed = or i32 %positive, %sign
  %result = bitcast i32 %signed to float
  ret float %result
}

define half @__truncsfhf2(float %x) {
  %wide = fpext float %x to double
  %result = call half @__truncdfhf2(double %wide)
  ret half %result
}

; Rounds once, with ties to even. 1009 is the biased exponent of the smallest normal float16. From
; there up, only the bias changes; below, the leading one stays and the shift grows.
define half @__truncdfhf2(double %x) {
  %bits = bitcast double %x to i64
  %magnitude = and i64 %bits, u0x7fffffffffffffff
  %exponent = lshr i64 %magnitude, 52
  %capped = call i64 @llvm.umin.i64(i64 %exponent, i64 1009)
  %excess = sub i64 %capped, 1
  %bias = shl i64 %excess, 52
  %rebiased = sub i64 %magnitude, %bias
  %distance = sub i64 1051, %capped
  %shift = call i64 @llvm.umin.i64(i64 %distance, i64 63)
  %truncated = lshr i64 %rebiased, %shift
  %odd = and i64 %truncated, 1
  %unit = shl i64 1, %shift
  %all.dropped = sub i64 %unit, 1
  %below.half = lshr i64 %all.dropped, 1
  %increment = add i64 %below.half, %odd
  %raised = add i64 %rebiased, %increment
  %rounded = lshr i64 %raised, %shift
  %number = call i64 @llvm.umin.i64(i64 %rounded, i64 u0x7c00)
  %payload = and i64 %truncated, u0x1ff
  %nan = or i64 %payload, u0x7e00
  %is.nan = fcmp uno double %x, %x
  %positive = select i1 %is.nan, i64 %nan, i64 %number
  %top = lshr i64 %bits, 48
  %sign = and i64 %top, u0x8000
  %signed = or i64 %positive, %sign
  %short = trunc i64 %signed to i16
  %result = bitcast i16 %short to half
  ret half %result
}
"""
