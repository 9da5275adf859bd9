cluster: train
code: {sync: ./src}
command: cat notes.txt | tee "$LOG_DIR/notes.txt"
variables: {EPOCHS: "1"}
