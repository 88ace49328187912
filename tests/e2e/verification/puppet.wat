;; A verifier that does what the first byte of `submission/answer` tells it to.
;;
;;   =JSON  prints JSON, and writes it to result.json
;;   {...}  the same for the whole answer, so that a paid call can deliver it
;;   "C...  prints the answer, writes it to evidence/a.txt, and exits with the code of C
;;   n      exits 0 with no result
;;
;; The others first write a `verified` result, so that only their ending can spoil it:
;;
;;   pTEXT  prints TEXT 1000 times    e  writes evidence/a.txt and evidence/b/c
;;   a [  aborts     x  exits 3       z  divides by zero      b  reads out of bounds
;;   l 0  loops      c  loops over a WASI call                s  recurses
;;   m  grows its memory    o  floods a file    f  creates files    d  opens files
(module
  (import "wasi_snapshot_preview1" "path_open"
    (func $path_open (param i32 i32 i32 i32 i32 i64 i64 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "path_create_directory" (func $mkdir (param i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_read" (func $fd_read (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_write" (func $fd_write (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_close" (func $close (param i32) (result i32)))
  (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
  (memory (export "memory") 4)
  (data (i32.const 100) "submission/answer")
  (data (i32.const 120) "result.json")
  (data (i32.const 140) "{\"result\":\"verified\"}")
  (data (i32.const 170) "evidence/a.txt")
  (data (i32.const 190) "evidence/b/c")
  (data (i32.const 210) "hi\n")

  (func $open (param $name i32) (param $length i32) (result i32)
    (drop (call $path_open (i32.const 3) (i32.const 0) (local.get $name) (local.get $length)
      (i32.const 0) (i64.const 2) (i64.const 0) (i32.const 0) (i32.const 8)))
    (i32.load (i32.const 8)))
  (func $create (param $name i32) (param $length i32) (result i32)
    (drop (call $path_open (i32.const 4) (i32.const 0) (local.get $name) (local.get $length)
      (i32.const 9) (i64.const 64) (i64.const 0) (i32.const 0) (i32.const 8)))
    (i32.load (i32.const 8)))
  (func $buffer (param $at i32) (param $length i32)
    (i32.store (i32.const 0) (local.get $at))
    (i32.store (i32.const 4) (local.get $length)))
  (func $write (param $fd i32) (param $at i32) (param $length i32)
    (call $buffer (local.get $at) (local.get $length))
    (drop (call $fd_write (local.get $fd) (i32.const 0) (i32.const 1) (i32.const 8))))
  (func $told (param $letter i32) (result i32) (i32.eq (i32.load8_u (i32.const 1023)) (local.get $letter)))
  (func $recurse (result i32) (i32.add (call $recurse) (i32.const 1)))

  (func (export "_start") (local $length i32) (local $from i32) (local $i i32) (local $fd i32)
    (call $buffer (i32.const 1023) (i32.const 200000))
    (drop (call $fd_read (call $open (i32.const 100) (i32.const 17)) (i32.const 0) (i32.const 1) (i32.const 8)))
    (local.set $length (i32.sub (i32.load (i32.const 8)) (i32.const 1)))

    (if (call $told (i32.const 0x6e)) (then (return))) ;; n
    (local.set $fd (call $create (i32.const 120) (i32.const 11)))
    (if (i32.or (call $told (i32.const 0x3d)) (call $told (i32.const 0x7b))) (then ;; = {
      (local.set $from (i32.sub (i32.const 1024) (call $told (i32.const 0x7b))))
      (local.set $length (i32.add (local.get $length) (call $told (i32.const 0x7b))))
      (call $write (i32.const 1) (local.get $from) (local.get $length))
      (call $write (local.get $fd) (local.get $from) (local.get $length))
      (return)))
    (if (call $told (i32.const 0x22)) (then ;; "
      (call $write (i32.const 1) (i32.const 1024) (local.get $length))
      (call $write (call $create (i32.const 170) (i32.const 14)) (i32.const 1024) (local.get $length))
      (call $exit (i32.load8_u (i32.const 1024)))))
    (call $write (local.get $fd) (i32.const 140) (i32.const 21))

    (if (call $told (i32.const 0x70)) (then (loop $again ;; p
      (call $write (i32.const 2) (i32.const 1024) (local.get $length))
      (br_if $again (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 1000))))))
    (if (call $told (i32.const 0x65)) (then ;; e
      (drop (call $mkdir (i32.const 4) (i32.const 190) (i32.const 10)))
      (drop (call $create (i32.const 190) (i32.const 12)))
      (call $write (call $create (i32.const 170) (i32.const 14)) (i32.const 210) (i32.const 3))))
    (if (i32.or (call $told (i32.const 0x61)) (call $told (i32.const 0x5b))) (then unreachable)) ;; a [
    (if (call $told (i32.const 0x78)) (then (call $exit (i32.const 3)))) ;; x
    (if (call $told (i32.const 0x7a)) (then (drop (i32.div_u (i32.const 1) (local.get $i))))) ;; z
    (if (call $told (i32.const 0x62)) (then (drop (i32.load (i32.const -4))))) ;; b
    (if (i32.or (call $told (i32.const 0x6c)) (call $told (i32.const 0x30))) (then (loop $again (br $again)))) ;; l 0
    (if (call $told (i32.const 0x63)) (then (loop $again (drop (call $close (i32.const 99))) (br $again)))) ;; c
    (if (call $told (i32.const 0x73)) (then (drop (call $recurse)))) ;; s
    (if (call $told (i32.const 0x6d)) (then (loop $again ;; m
      (br_if $again (i32.ge_s (memory.grow (i32.const 100)) (i32.const 0))))))
    (if (call $told (i32.const 0x6f)) (then ;; o
      (local.set $fd (call $create (i32.const 170) (i32.const 14)))
      (loop $again (call $write (local.get $fd) (i32.const 0) (i32.const 65536)) (br $again))))
    (if (call $told (i32.const 0x66)) (then (loop $again ;; f
      ;; A name of two letters, from a to p and from a to z.
      (i32.store8 (i32.const 220) (i32.add (i32.const 0x61) (i32.and (local.get $i) (i32.const 15))))
      (i32.store8 (i32.const 221) (i32.add (i32.const 0x61) (i32.shr_u (local.get $i) (i32.const 4))))
      (drop (call $close (call $create (i32.const 220) (i32.const 2))))
      (local.set $i (i32.add (local.get $i) (i32.const 1)))
      (br $again))))
    (if (call $told (i32.const 0x64)) (then (loop $again ;; d
      (drop (call $open (i32.const 100) (i32.const 17)))
      (br $again))))))
