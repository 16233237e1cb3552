#include "sv2/ellswift.h"

#include <openssl/bn.h>
#include <pthread.h>
#include <secp256k1_extrakeys.h>

#include "base/memory.h"
#include "base/random.h"

/* An element of secp256k1's field, in Montgomery form. A BN_CTX, the `arena`, owns each result until it is freed. */
typedef const BIGNUM *element;

static struct {
	BN_CTX *arena;
	BN_MONT_CTX *montgomery;
	BIGNUM *prime, *inverse_exponent, *root_exponent;
	element zero, one, half, seven, root_of_minus_three;
} field;

/* OpenSSL's arithmetic fails only for lack of memory. */
static BIGNUM *check_result(BIGNUM *result, int status)
{
	return check_allocation(status ? result : nullptr);
}

static BIGNUM *allocate_number(BN_CTX *arena)
{
	return check_allocation(BN_CTX_get(arena));
}

static element add(BN_CTX *arena, element a, element b)
{
	BIGNUM *sum = allocate_number(arena);

	return check_result(sum, BN_mod_add_quick(sum, a, b, field.prime));
}

static element subtract(BN_CTX *arena, element a, element b)
{
	BIGNUM *difference = allocate_number(arena);

	return check_result(difference, BN_mod_sub_quick(difference, a, b, field.prime));
}

static element negate(BN_CTX *arena, element a)
{
	return subtract(arena, field.zero, a);
}

static element triple(BN_CTX *arena, element a)
{
	return add(arena, a, add(arena, a, a));
}

static element multiply(BN_CTX *arena, element a, element b)
{
	BIGNUM *product = allocate_number(arena);

	return check_result(product, BN_mod_mul_montgomery(product, a, b, field.montgomery, arena));
}

static element square(BN_CTX *arena, element a)
{
	return multiply(arena, a, a);
}

/* Converts `number` in place, and reduces it. */
static element to_element(BN_CTX *arena, BIGNUM *number)
{
	return check_result(number, BN_nnmod(number, number, field.prime, arena) &&
					    BN_to_montgomery(number, number, field.montgomery, arena));
}

static BIGNUM *to_number(BN_CTX *arena, element a)
{
	BIGNUM *number = allocate_number(arena);

	return check_result(number, BN_from_montgomery(number, a, field.montgomery, arena));
}

static element raise_to_power(BN_CTX *arena, element base, const BIGNUM *exponent)
{
	BIGNUM *power = allocate_number(arena);
	int status = BN_mod_exp_mont(power, to_number(arena, base), exponent, field.prime, arena, field.montgomery);

	return to_element(arena, check_result(power, status));
}

static element divide(BN_CTX *arena, element a, element b)
{
	return multiply(arena, a, raise_to_power(arena, b, field.inverse_exponent));
}

/* Returns null if `a` is not a square. */
static element find_square_root(BN_CTX *arena, element a)
{
	element root = raise_to_power(arena, a, field.root_exponent);

	return BN_cmp(square(arena, root), a) == 0 ? root : nullptr;
}

static element load_element(BN_CTX *arena, const uint8_t bytes[32])
{
	return to_element(arena, check_allocation(BN_bin2bn(bytes, 32, allocate_number(arena))));
}

/* BIP324 replaces a `u` or `t` of 0 with 1. */
static element load_nonzero_element(BN_CTX *arena, const uint8_t bytes[32])
{
	element loaded = load_element(arena, bytes);

	return BN_is_zero(loaded) ? field.one : loaded;
}

static void store_element(BN_CTX *arena, uint8_t bytes[32], element a)
{
	BN_bn2binpad(to_number(arena, a), bytes, 32);
}

static BN_CTX *start_arena(void)
{
	BN_CTX *arena = check_allocation(BN_CTX_new());

	BN_CTX_start(arena);
	return arena;
}

static void init_field(void)
{
	BN_CTX *arena = field.arena = start_arena();

	field.montgomery = check_allocation(BN_MONT_CTX_new());
	field.prime = allocate_number(arena);
	check_result(field.prime,
		     BN_hex2bn(&field.prime, "fffffffffffffffffffffffffffffffffffffffffffffffffffffffefffffc2f"));
	check_result(field.prime, BN_MONT_CTX_set(field.montgomery, field.prime, arena));

	/* 1/a = a^(p - 2). Since p mod 4 = 3, a square's root is a^((p + 1) / 4). */
	BIGNUM *inverse = allocate_number(arena), *root = allocate_number(arena);

	field.inverse_exponent = check_result(inverse, BN_copy(inverse, field.prime) && BN_sub_word(inverse, 2));
	field.root_exponent = check_result(root, BN_rshift(root, field.prime, 2) && BN_add_word(root, 1));
	field.zero = load_element(arena, (uint8_t[32]){});
	field.one = load_element(arena, (uint8_t[32]){[31] = 1});
	field.seven = load_element(arena, (uint8_t[32]){[31] = 7});
	field.half = divide(arena, field.one, add(arena, field.one, field.one));
	field.root_of_minus_three = find_square_root(arena, negate(arena, triple(arena, field.one)));
}

/* The caller frees the result with BN_CTX_free. */
static BN_CTX *create_arena(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, init_field);
	return start_arena();
}

/* g(x) = x^3 + 7, which is y^2 for a point on the curve. */
static element evaluate_curve(BN_CTX *arena, element x)
{
	return add(arena, multiply(arena, square(arena, x), x), field.seven);
}

/* Parsing a public key takes the square root of g(x) several times faster than find_square_root. */
static bool is_on_curve(BN_CTX *arena, element x)
{
	secp256k1_xonly_pubkey point;
	uint8_t bytes[32];

	store_element(arena, bytes, x);
	return secp256k1_xonly_pubkey_parse(secp256k1_context_static, &point, bytes);
}

/* BIP324's XSwiftEC, with its X and Y substituted. With n = g(u) + t^2 and c^2 = -3, the candidates are
 * u - n^2 / (3 u^2 t^2) and (-+ c u (g(u) - t^2) / n - u) / 2. One or all three are on the curve. */
static element map_to_curve(BN_CTX *arena, element u, element t)
{
	element g = evaluate_curve(arena, u);

	if (BN_is_zero(add(arena, g, square(arena, t))))
		t = add(arena, t, t);
	element t_squared = square(arena, t), n = add(arena, g, t_squared);
	element denominator = triple(arena, multiply(arena, square(arena, u), t_squared));
	element x = subtract(arena, u, divide(arena, square(arena, n), denominator));

	if (is_on_curve(arena, x))
		return x;
	element c_u = multiply(arena, field.root_of_minus_three, u);
	element ratio = divide(arena, multiply(arena, c_u, subtract(arena, g, t_squared)), n);

	x = multiply(arena, subtract(arena, negate(arena, ratio), u), field.half);
	return is_on_curve(arena, x) ? x : add(arena, x, ratio);
}

/* BIP324's XSwiftECInv, in its notation. Bit 1 of `case_index` makes `x` the first candidate of map_to_curve and not
 * one of the others; bits 0 and 2 select signs. Returns null if there is no `t`. */
static element solve_for_t(BN_CTX *arena, element u, element x, unsigned case_index)
{
	element g = evaluate_curve(arena, u), v = x, s;

	if (case_index & 2) {
		s = subtract(arena, x, u);
	} else {
		element sum = add(arena, u, x);

		if (is_on_curve(arena, negate(arena, sum)))
			return nullptr;
		s = divide(arena, g, subtract(arena, multiply(arena, u, x), square(arena, sum)));
	}
	element w = BN_is_zero(s) ? nullptr : find_square_root(arena, s);

	if (!w)
		return nullptr;
	if (case_index & 2) {
		element four_g = add(arena, g, triple(arena, g));
		element factor = add(arena, four_g, triple(arena, multiply(arena, square(arena, u), s)));
		element r = find_square_root(arena, negate(arena, multiply(arena, s, factor)));

		if (!r || (case_index & 1 && BN_is_zero(r)))
			return nullptr;
		v = multiply(arena, subtract(arena, divide(arena, r, s), u), field.half);
	}
	element c = case_index & 1 ? field.root_of_minus_three : negate(arena, field.root_of_minus_three);
	element u_factor = multiply(arena, add(arena, field.one, c), field.half);
	element t = multiply(arena, w, add(arena, multiply(arena, u, u_factor), v));

	return (case_index & 1) == case_index >> 2 ? negate(arena, t) : t;
}

void ellswift_decode(uint8_t x[32], const struct ellswift *encoding)
{
	BN_CTX *arena = create_arena();
	element u = load_nonzero_element(arena, encoding->u), t = load_nonzero_element(arena, encoding->t);

	store_element(arena, x, map_to_curve(arena, u, t));
	BN_CTX_free(arena);
}

bool ellswift_solve(struct ellswift *encoding, const uint8_t x[32], unsigned case_index)
{
	BN_CTX *arena = create_arena();
	element t = solve_for_t(arena, load_nonzero_element(arena, encoding->u), load_element(arena, x), case_index);

	if (t)
		store_element(arena, encoding->t, t);
	BN_CTX_free(arena);
	return t != nullptr;
}

void ellswift_encode(struct ellswift *encoding, const uint8_t x[32])
{
	/* One attempt in four succeeds. The random `t` only selects the case. */
	do
		generate_random_bytes(encoding, sizeof *encoding);
	while (!ellswift_solve(encoding, x, encoding->t[0] % ELLSWIFT_CASE_COUNT));
}
