// Package tokenfile saves the secret of a new API token, which is shown only once.
// The file is as token_file takes it: for Proxmox, "user@realm!name=secret".
package tokenfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"pvebox/internal/model"
)

// Stamp stands for the time at which a file was written. It is "" if there is none.
func Stamp(path string) (string, error) {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	return strconv.FormatInt(info.ModTime().UnixNano(), 10), nil
}

// Save calls create for a token's secret, and writes it to a file that only its
// owner can read. It first proves that it can write there, so that no token is
// made whose secret has nowhere to go.
func Save(path, token string, create func() (model.Secret, error)) error {
	return save(path, token+"=", "let pvebox write to secrets_dir", create)
}

// SaveAlone is [Save] for a NetBox token, whose file holds nothing but the secret.
func SaveAlone(path string, create func() (model.Secret, error)) error {
	return save(path, "", "name a file in a folder that you may write to", create)
}

func save(path, prefix, fix string, create func() (model.Secret, error)) error {
	draft, err := reserve(filepath.Dir(path))
	if err != nil {
		return fmt.Errorf("the token was not made, since its secret could not be saved: %w; %s", err, fix)
	}
	defer draft.Close()
	secret, err := create()
	if err == nil {
		if err = fill(draft, prefix+secret.Reveal()+"\n"); err != nil {
			err = fmt.Errorf("%w: %w", model.ErrUnsaved, err)
		}
	}
	if err != nil {
		return errors.Join(err, os.Remove(draft.Name()))
	}
	if err := os.Rename(draft.Name(), path); err != nil {
		return fmt.Errorf("%w under its name, and is in %s: %w", model.ErrUnsaved, draft.Name(), err)
	}
	return nil
}

// reserve makes a file that has its place on the disk already.
func reserve(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	draft, err := os.CreateTemp(dir, ".new-*")
	if err != nil {
		return nil, err
	}
	if err := fill(draft, "\n"); err != nil {
		return nil, errors.Join(err, draft.Close(), os.Remove(draft.Name()))
	}
	return draft, nil
}

func fill(file *os.File, text string) error {
	if _, err := file.WriteAt([]byte(text), 0); err != nil {
		return err
	}
	return file.Sync()
}
