"""TVM Relax modules, as `tvm.ir.save_json` writes them."""
