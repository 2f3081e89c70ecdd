mod callgrind;
mod cross;
mod options;
mod stock;
