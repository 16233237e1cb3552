"""The client's side of Stratum V2's encryption, implemented from BIP324, BIP340 and RFC 8439 independently of Assay.

It is for tests only: it is slow, it leaks timing, and all connections share one ephemeral key."""

import collections
import functools
import hashlib
import hmac
import itertools
import struct

from . import chain

PRIME = 2**256 - 2**32 - 977
ORDER = 0xFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFEBAAEDCE6AF48A03BBFD25E8CD0364141
GENERATOR_X = 0x79BE667EF9DCBBAC55A06295CE870B07029BFCDB2DCE28D959F2815B16F81798
PROTOCOL_NAME = b"Noise_NX_Secp256k1+EllSwift_ChaChaPoly_SHA256"
RESPONSE_SIZE, TAG_SIZE = 234, 16

Certificate = collections.namedtuple("Certificate", "version valid_from not_valid_after signature static_x")


def sha256(data):
    return hashlib.sha256(data).digest()


def compute_tagged_hash(tag, data):
    return sha256(2 * sha256(tag) + data)


def divide(numerator, denominator):
    return numerator * pow(denominator, -1, PRIME) % PRIME


def find_square_root(value):
    root = pow(value, (PRIME + 1) // 4, PRIME)
    return root if (root * root - value) % PRIME == 0 else None


def lift_x(x):
    """Return the point with this x and an even y, or None."""
    y = find_square_root(x**3 + 7)
    return y and (x % PRIME, PRIME - y if y % 2 else y)


def add_points(left, right):
    if not left or not right:
        return left or right
    if left[0] == right[0] and left != right:
        return None
    slope = divide(3 * left[0]**2, 2 * left[1]) if left == right else divide(right[1] - left[1], right[0] - left[0])
    x = (slope * slope - left[0] - right[0]) % PRIME
    return x, (slope * (left[0] - x) - left[1]) % PRIME


@functools.cache
def multiply_point(x, scalar):
    point, result = lift_x(x), None
    for bit in f"{scalar:b}":
        result = add_points(result, result)
        if bit == "1":
            result = add_points(result, point)
    return result


def decode_key(encoding):
    """BIP324's XSwiftEC, without the special cases that a random encoding never meets."""
    u, t = int.from_bytes(encoding[:32], "big"), int.from_bytes(encoding[32:], "big")
    x = divide(u**3 + 7 - t * t, 2 * t)
    y = divide(x + t, find_square_root(-3) * u)
    candidates = u + 4 * y * y, divide(divide(-x, y) - u, 2), divide(divide(x, y) - u, 2)
    return next(candidate % PRIME for candidate in candidates if lift_x(candidate))


@functools.cache
def get_ephemeral_key():
    """Return a secret key, which is short for speed, and the encoding of its public key."""
    secret = 0xC0FFEE
    x = multiply_point(GENERATOR_X, secret)[0]
    for counter in itertools.count():
        u = int.from_bytes(sha256(b"%d" % counter), "big")
        if w := find_square_root(divide(-u**3 - 7, u * u + u * x + x * x)):
            t = w * (divide(u * (1 - find_square_root(-3)), 2) + x) % PRIME
            encoding = u.to_bytes(32, "big") + t.to_bytes(32, "big")
            if decode_key(encoding) == x:
                return secret, encoding


def is_signed_by(certificate, authority_x):
    message = sha256(struct.pack("<HII", *certificate[:3]) + certificate.static_x.to_bytes(32, "big"))
    r, s = certificate.signature[:32], int.from_bytes(certificate.signature[32:], "big")
    challenge = compute_tagged_hash(b"BIP0340/challenge", r + authority_x.to_bytes(32, "big") + message)
    point = add_points(multiply_point(GENERATOR_X, s),
                       multiply_point(authority_x, -int.from_bytes(challenge, "big") % ORDER))
    return point == lift_x(int.from_bytes(r, "big"))


def parse_authority_key(text):
    """Return the x coordinate in a key's base58check form."""
    number = 0
    for character in text:
        number = number * 58 + "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz".index(character)
    data = number.to_bytes(38, "big")
    assert data[:2] == b"\1\0" and data[34:] == chain.sha256d(data[:34])[:4], text
    return int.from_bytes(data[2:34], "big")


QUARTER_ROUNDS = 10 * [(column, *(4 * row + (column + shift * row) % 4 for row in (1, 2, 3)))
                       for shift in (0, 1) for column in range(4)]


def compute_chacha_block(key, nonce, counter):
    initial = struct.unpack("<16I", b"expand 32-byte k" + key + struct.pack("<IIQ", counter, 0, nonce))
    words = list(initial)
    for a, b, c, d in QUARTER_ROUNDS:
        for total, addend, rotated, count in (a, b, d, 16), (c, d, b, 12), (a, b, d, 8), (c, d, b, 7):
            words[total] = words[total] + words[addend] & 0xFFFFFFFF
            mixed = words[rotated] ^ words[total]
            words[rotated] = (mixed << count | mixed >> 32 - count) & 0xFFFFFFFF
    return struct.pack("<16I", *(left + right & 0xFFFFFFFF for left, right in zip(words, initial)))


class Cipher:
    def __init__(self, key):
        self.key, self.nonce = key, 0

    def apply_key_stream(self, data):
        stream = b"".join(compute_chacha_block(self.key, self.nonce, 1 + index) for index in range(-(-len(data) // 64)))
        return bytes(left ^ right for left, right in zip(data, stream))

    def compute_tag(self, ciphertext, associated_data):
        r, s = (int.from_bytes(half, "little")
                for half in struct.unpack_from("16s16s", compute_chacha_block(self.key, self.nonce, 0)))
        r, total = r & 0x0FFFFFFC0FFFFFFC0FFFFFFC0FFFFFFF, 0
        padded = associated_data + ciphertext + bytes(-len(ciphertext) % 16)
        for block, in struct.iter_unpack("16s", padded + struct.pack("<QQ", len(associated_data), len(ciphertext))):
            total = (total + int.from_bytes(block + b"\1", "little")) * r % (2**130 - 5)
        return ((total + s) % 2**128).to_bytes(TAG_SIZE, "little")

    def seal(self, plaintext):
        ciphertext = self.apply_key_stream(plaintext)
        sealed = ciphertext + self.compute_tag(ciphertext, b"")
        self.nonce += 1
        return sealed

    def open(self, sealed, associated_data=b""):
        assert self.compute_tag(sealed[:-TAG_SIZE], associated_data) == sealed[-TAG_SIZE:], "the tag is wrong"
        plaintext = self.apply_key_stream(sealed[:-TAG_SIZE])
        self.nonce += 1
        return plaintext


def derive_keys(chaining_key, data):
    temporary_key = hmac.digest(chaining_key, data, "sha256")
    first = hmac.digest(temporary_key, b"\1", "sha256")
    return first, hmac.digest(temporary_key, first + b"\2", "sha256")


def complete_handshake(response):
    """Return the sending and receiving Cipher and the server's Certificate. The request was get_ephemeral_key()'s."""
    secret, request = get_ephemeral_key()

    def exchange_keys(encoding):
        shared_x = multiply_point(decode_key(encoding), secret)[0].to_bytes(32, "big")
        return compute_tagged_hash(b"bip324_ellswift_xonly_ecdh", request + encoding + shared_x)

    ephemeral, sealed_static, sealed_certificate = struct.unpack("64s80s90s", response)
    transcript = sha256(sha256(PROTOCOL_NAME))
    for data in request, b"", ephemeral:
        transcript = sha256(transcript + data)
    chaining_key, key = derive_keys(sha256(PROTOCOL_NAME), exchange_keys(ephemeral))
    static = Cipher(key).open(sealed_static, transcript)
    chaining_key, key = derive_keys(chaining_key, exchange_keys(static))
    fields = struct.unpack("<HII64s", Cipher(key).open(sealed_certificate, sha256(transcript + sealed_static)))
    return *map(Cipher, derive_keys(chaining_key, b"")), Certificate(*fields, decode_key(static))
