package memory_test

import (
	"context"
	"fmt"
	"log"

	"github.com/anylock/anylock"
	"github.com/anylock/anylock/backend/memory"
)

func ExampleStore_Expire() {
	store := memory.New()
	client, err := anylock.New(context.Background(), store)
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	err = anylock.Do(context.Background(), client, "job", func(ctx context.Context) error {
		store.Expire("job") // does the code under test stop now?
		fmt.Println(ctx.Err())
		return nil
	})
	fmt.Println(err)
	// Output:
	// context canceled
	// anylock: hold "job": lock lost: the store ended the hold: it expired
}
